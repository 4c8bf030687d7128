"""Predictions written back out, for people, spreadsheets, scorers and labelling tools.

Each writer is a context manager that yields a `Write`, to be called with one result at a time. What can
be refused is refused on entry, before any image is predicted. `open_writers` joins them.
"""

from gridsight.writers.coco import coco_writer
from gridsight.writers.crops import crop_writer
from gridsight.writers.destinations import Destinations, open_writers
from gridsight.writers.label_folders import voc_writer, yolo_writer
from gridsight.writers.pictures import picture_writer, without_earlier_pictures
from gridsight.writers.table import csv_writer
from gridsight.writers.targets import Write

__all__ = [
    "Destinations",
    "Write",
    "coco_writer",
    "crop_writer",
    "csv_writer",
    "open_writers",
    "picture_writer",
    "voc_writer",
    "without_earlier_pictures",
    "yolo_writer",
]

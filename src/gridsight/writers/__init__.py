"""Predictions written back out, for spreadsheets, scorers and labelling tools.

Each writer is a context manager that yields a `Write`, to be called with one result at a time. What can
be refused is refused on entry, before any image is predicted, and no label file is ever replaced.
"""

from gridsight.writers.coco import coco_writer
from gridsight.writers.label_folders import voc_writer, yolo_writer
from gridsight.writers.pictures import picture_writer, without_earlier_drawings
from gridsight.writers.table import csv_writer
from gridsight.writers.targets import Write

__all__ = [
    "Write",
    "coco_writer",
    "csv_writer",
    "picture_writer",
    "voc_writer",
    "without_earlier_drawings",
    "yolo_writer",
]

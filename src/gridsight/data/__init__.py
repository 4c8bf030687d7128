"""Datasets as people have them: reading, checking and splitting them, and writing predictions back."""

from gridsight.data.dataset import Dataset, Sample, Split
from gridsight.data.listing import find_images
from gridsight.data.preparing import ScoringData, TrainingData, scoring_data, training_data
from gridsight.data.problems import Problem
from gridsight.data.reading import read_dataset

__all__ = [
    "Dataset",
    "Problem",
    "Sample",
    "ScoringData",
    "Split",
    "TrainingData",
    "find_images",
    "read_dataset",
    "scoring_data",
    "training_data",
]

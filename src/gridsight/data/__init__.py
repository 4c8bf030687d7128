"""Datasets as people have them: reading, checking and splitting them."""

from typing import TYPE_CHECKING, Any

from gridsight.core.lazy import import_name

if TYPE_CHECKING:
    from gridsight.data.dataset import Dataset as Dataset
    from gridsight.data.dataset import Sample as Sample
    from gridsight.data.dataset import Split as Split
    from gridsight.data.index import read_dataset as read_dataset
    from gridsight.data.scoring import scoring_data as scoring_data
    from gridsight.data.splits import TrainingData as TrainingData
    from gridsight.data.splits import training_data as training_data

_HOMES = {
    "Dataset": "dataset",
    "Sample": "dataset",
    "Split": "dataset",
    "TrainingData": "splits",
    "read_dataset": "index",
    "scoring_data": "scoring",
    "training_data": "splits",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        return import_name(__name__, _HOMES, name)

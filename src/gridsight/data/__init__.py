"""Datasets as people have them: reading, checking and splitting them."""

from typing import TYPE_CHECKING, Any

from gridsight.core.lazy import import_name

if TYPE_CHECKING:
    from gridsight.data.dataset import Dataset as Dataset
    from gridsight.data.dataset import Sample as Sample
    from gridsight.data.dataset import Split as Split
    from gridsight.data.preparing import TrainingData as TrainingData
    from gridsight.data.preparing import scoring_data as scoring_data
    from gridsight.data.preparing import training_data as training_data
    from gridsight.data.reading import read_dataset as read_dataset

_HOMES = {
    "Dataset": "dataset",
    "Sample": "dataset",
    "Split": "dataset",
    "TrainingData": "preparing",
    "read_dataset": "reading",
    "scoring_data": "preparing",
    "training_data": "preparing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        return import_name(__name__, _HOMES, name)

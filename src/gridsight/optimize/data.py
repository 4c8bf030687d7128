"""Which of a dataset's images `optimize` judges by, and which it may learn from. It never reads `test`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from gridsight.artifacts.model_file import StoredModel
from gridsight.core.errors import GridsightError
from gridsight.data import Dataset, Split, TrainingData, scoring_data, training_data
from gridsight.data.index import Location, index_dataset

log = logging.getLogger("gridsight")


@dataclass(frozen=True)
class SearchData:
    dataset: Dataset
    val: Split
    training: TrainingData | None


def gather(stored: StoredModel, path: Path, images: Location | None, seconds: float) -> SearchData:
    """`seconds` is the most that checking the images should take."""
    splits = index_dataset(path, images, with_test=False).splits
    if not splits:
        raise GridsightError(f"{path}: has only a test split, which must not steer a search")
    seed = stored.card.provenance.seed
    if "train" not in splits and ("all" not in splits or seed is None):
        chosen = scoring_data(path, images, split=next(iter(splits)))
        return SearchData(chosen.dataset, chosen.split, None)

    def settle(affordable: float) -> float:
        """The seed and the share of the model's own run hold out the same images as they did then."""
        return affordable if "val" in splits or seed is None else stored.card.provenance.sample_share

    data = training_data(path, images, seed=seed or 0, seconds=seconds, settle=settle)
    for warning in data.warnings:
        log.warning("%s", warning)
    return SearchData(data.dataset, data.val, data)

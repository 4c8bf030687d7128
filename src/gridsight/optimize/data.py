"""Which of a dataset's images `optimize` judges by, and which it may learn from. It never reads `test`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from gridsight.artifacts.model_file import StoredModel
from gridsight.core.errors import GridsightError
from gridsight.data import Dataset, Split, TrainingData, scoring_data
from gridsight.data.index import Location, index_dataset
from gridsight.data.scoring import validation_data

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

    data = validation_data(stored.card, path, images, seconds=seconds)
    for warning in data.warnings:
        log.warning("%s", warning)
    return SearchData(data.dataset, data.val, data)

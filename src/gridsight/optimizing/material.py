"""Which of a dataset's images `optimize` judges by, and which it may learn from. It never reads `test`."""

from dataclasses import dataclass
from pathlib import Path

from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.data import Dataset, Split, TrainingData, scoring_data, training_data
from gridsight.data.reading import Location, index_dataset


@dataclass(frozen=True)
class Material:
    dataset: Dataset
    val: Split
    training: TrainingData | None


def gather(card: Card, path: Path, images: Location | None, seconds: float) -> Material:
    """`seconds` is the most that checking the images may take."""
    splits = index_dataset(path, images, with_test=False).splits
    if not splits:
        raise GridsightError(f"{path}: has only a test split, which must not steer a search")
    seed = card.provenance.seed
    # With the seed of the model's own run, the same images are held out as then.
    if "train" in splits or ("all" in splits and seed is not None):
        data = training_data(path, images, seed=seed or 0, seconds=seconds)
        return Material(data.dataset, data.val, data)
    chosen = scoring_data(path, images, split=next(iter(splits)))
    return Material(chosen.dataset, chosen.split, None)

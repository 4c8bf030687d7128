"""`evaluate`: a model's scores on a dataset."""

import os

from gridsight.api.loading import load
from gridsight.core.choices import EngineName, Precision
from gridsight.core.progress import progress_bar
from gridsight.data import scoring_data
from gridsight.inference.evaluation import Evaluation, evaluate_split
from gridsight.inference.model import Model


def evaluate(
    model: Model | str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    split: str | None = None,
    images: str | os.PathLike[str] | None = None,
    device: str = "auto",
    engine: EngineName = "auto",
    precision: Precision = "auto",
) -> Evaluation:
    """Score `model` on a split of `data`: by default `test`, else `val`, else all of it.

    `images` is the folder of the images, where they do not lie with their labels. The last three
    are `load`'s, for a model that is not loaded yet.
    """
    chosen = scoring_data(data, images, split=split)
    loaded = (
        model if isinstance(model, Model) else load(model, device=device, engine=engine, precision=precision)
    )
    with progress_bar("Scoring") as progress:
        return evaluate_split(loaded, chosen.dataset, chosen.split, chosen.name, progress)

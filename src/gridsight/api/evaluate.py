"""`evaluate`: a model's scores on a dataset."""

import itertools
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from gridsight.api.load import load
from gridsight.artifacts.locate import locate
from gridsight.core.choices import EngineName, Precision, ViewsName
from gridsight.core.progress import progress_bar
from gridsight.data import scoring_data
from gridsight.downloads import locate_dataset
from gridsight.inference.evaluation import Evaluation, EvaluationOutputs, predict_split, score, was_trained_on
from gridsight.inference.model import Model

log = logging.getLogger("gridsight")


def evaluate(
    model: Model | str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    split: str | None = None,
    images: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    views: ViewsName = "center",
    scales: Sequence[int] = (),
    ensemble: Sequence[Model | str | os.PathLike[str]] = (),
    device: str = "auto",
    engine: EngineName = "auto",
    precision: Precision = "auto",
) -> Evaluation:
    """Score `model`, with any `ensemble`, on a split of `data`: by default `test`, else `val`, else all.

    `images` is the folder of the images, where they do not lie with their labels. `report` is an HTML file
    to write. `views` and `scales` are `Model.stream`'s. The last three are `load`'s, for models that are not
    loaded yet.
    """
    if report is not None:
        from gridsight.api import report as reporting

        reporting.check_report_path(Path(report))
    chosen = scoring_data(locate_dataset(data), images, split=split)
    first, *others = (
        one if isinstance(one, Model) else load(one, device=device, engine=engine, precision=precision)
        for one in (model, *ensemble)
    )
    fused = first.fused_with(others)
    if was_trained_on(fused.card, chosen.dataset, chosen.name):
        held_out = ", ".join(
            f"{name} {value:.3f}" for name, value in fused.card.provenance.validation.items()
        )
        log.warning(
            "The model learned from these images, so they flatter it. On those held out: %s", held_out
        )
    with progress_bar("Scoring") as progress:
        predictions = predict_split(fused, chosen.split, views, scales, progress)
        if report is None:
            return score(fused.card, chosen.dataset, chosen.split, chosen.name, predictions)
        scored, kept = itertools.tee(predictions)
        evaluation = score(fused.card, chosen.dataset, chosen.split, chosen.name, scored)
    reporting.write_report(
        Path(report),
        EvaluationOutputs(fused.card, chosen.dataset, chosen.split, list(kept), evaluation),
        None if isinstance(model, Model) else locate(model),
        reporting.describe_testing(views, scales, fused.networks),
    )
    return evaluation

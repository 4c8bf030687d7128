"""`evaluate`: a model's scores on a dataset."""

import itertools
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridsight.api.load import load
from gridsight.artifacts.locate import locate
from gridsight.core.arrays import Flags
from gridsight.core.card import Card
from gridsight.core.choices import EngineName, Precision, ViewsName
from gridsight.core.errors import UnreadableImage
from gridsight.core.progress import progress_bar
from gridsight.data.background import is_background
from gridsight.data.index import Location, Locations, locations
from gridsight.data.problems import Kind
from gridsight.data.scoring import ScoringData, scoring_data
from gridsight.downloads import locate_dataset
from gridsight.inference.evaluation import (
    UNREADABLE_ADVICE,
    Evaluation,
    EvaluationOutputs,
    predict_split,
    require_scorable,
    score,
)
from gridsight.inference.model import Model

log = logging.getLogger("gridsight")

_TRAINING_SPLITS = ("train", "all")


def evaluate(
    model: Model | str | os.PathLike[str],
    data: Locations,
    *,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    background: Location | None = None,
    skip_unreadable: bool = False,
    images: Location | None = None,
    report: str | os.PathLike[str] | None = None,
    views: ViewsName = "center",
    scales: Sequence[int] = (),
    ensemble: Sequence[Model | str | os.PathLike[str]] = (),
    device: str = "auto",
    engine: EngineName = "auto",
    precision: Precision = "auto",
) -> Evaluation:
    """Score `model`, with any `ensemble`, on a split of one dataset or a list of them.

    The split is `test`, else `val`, else all the data. Images that the model has learned from are counted in
    `seen`, and are left out of the metrics unless `split` is `train` or `all`, or there are no others.

    `classes` keeps only those. `background` is a folder of images with nothing to find, which adds the metric
    `false_alarms`. An unreadable image is an error unless `skip_unreadable` is set. `images` is the folder of
    the images, where they do not lie with their labels. `report` is an HTML file to write. `views` and
    `scales` are `Model.stream`'s. The last three are `load`'s, for models that are not loaded yet.
    """
    if report is not None:
        from gridsight.api import report as reporting

        reporting.check_report_path(Path(report))
    sources = [locate_dataset(one) for one in locations(data)]
    first, *others = (
        one if isinstance(one, Model) else load(one, device=device, engine=engine, precision=precision)
        for one in (model, *ensemble)
    )
    fused, cards = first.fused_with(others), [one.card for one in (first, *others)]
    chosen = scoring_data(
        sources,
        images,
        split=split,
        classes=classes,
        background=background,
        cards=cards,
        decoding=skip_unreadable,
    )
    require_scorable(fused.card, chosen.dataset, chosen.split, chosen.name)
    if chosen.unreadable.any() and not skip_unreadable:
        problem = next(problem for problem in chosen.dataset.problems if problem.kind is Kind.UNREADABLE)
        raise UnreadableImage(f"{problem}; {UNREADABLE_ADVICE}")
    left_out = (
        np.zeros_like(chosen.seen) if split and chosen.name in _TRAINING_SPLITS else _to_leave_out(chosen)
    )
    scored = chosen.split.subset(np.flatnonzero(~left_out & ~chosen.unreadable))
    with progress_bar("Scoring") as progress:
        predictions = predict_split(fused, scored, views, scales, progress)
        predictions, kept = itertools.tee(predictions) if report is not None else (predictions, iter(()))
        evaluation = score(fused.card, chosen.dataset, scored, chosen.name, predictions)
    evaluation = _with_counts(evaluation, chosen, left_out, cards)
    if report is not None:
        reporting.write_report(
            Path(report),
            EvaluationOutputs(fused.card, chosen.dataset, scored, list(kept), evaluation),
            None if isinstance(model, Model) else locate(model),
            reporting.describe_testing(views, scales, fused.networks),
            reporting.probe_seen_images(first, chosen),
        )
    return evaluation


def _to_leave_out(chosen: ScoringData) -> Flags:
    """The seen images, of the labelled ones and of the background, provided that others are left to score."""
    split, unseen = chosen.split, ~chosen.seen & ~chosen.unreadable
    background = is_background(split)
    enough_labels = (unseen[split.owners()] & ~split.ignored).any()
    return chosen.seen & np.where(background, unseen[background].any(), enough_labels)


def _with_counts(
    evaluation: Evaluation, chosen: ScoringData, left_out: Flags, cards: list[Card]
) -> Evaluation:
    """Adds what became of each image, and warns if the scores are of images that were learned from."""
    background = is_background(chosen.split)
    seen, leaving = (int((flags & ~background).sum()) for flags in (chosen.seen, left_out))
    provenance = cards[0].provenance
    if seen > leaving:
        headline = itertools.islice(provenance.validation.items(), 1)
        held_out = "".join(f". On those held out: {name} {value:.3f}" for name, value in headline)
        log.warning("The model learned from %d of these images, so the scores are too high%s", seen, held_out)
    if count := int((chosen.seen & background).sum()):
        effect = "they are left out" if left_out[background].any() else "false_alarms is too low; name others"
        log.warning("The model learned from %d of the background images, so %s", count, effect)
    same_name = provenance.dataset == chosen.dataset.name
    if provenance.predates_hashes and same_name and chosen.name in _TRAINING_SPLITS:
        log.warning(
            "This format 1 model was trained on a dataset of this name. If it is the same one, the scores "
            "are too high; use --split val"
        )
    return replace(
        evaluation,
        images=evaluation.images + leaving,
        seen=seen if seen or not any(card.provenance.predates_hashes for card in cards) else None,
        left_out=leaving,
        unreadable=int(chosen.unreadable.sum()),
    )

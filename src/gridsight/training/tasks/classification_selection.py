"""Which pretrained network a classifier starts from, when the user names none."""

import logging

from gridsight.core.images import read_header
from gridsight.core.model_names import DINOV2
from gridsight.training import probes
from gridsight.training.pretrained import load_if_available
from gridsight.training.recipes.schema import Context

log = logging.getLogger("gridsight")

_DENSENET, _LIGHT = "densenet121", "timm/mobilenetv3_large_100.ra_in1k"
_HEAD_STARTS = {DINOV2: 0.15, _DENSENET: 0.07, _LIGHT: 0.0}
"""Added to the probe scores. Probes see small images, which costs a transformer most, and a larger network
gains more from fine-tuning."""
_FOR_TINY_IMAGES, _TINY_SIDE, _IMAGES_MEASURED = "resnet_14_2", 40, 50


def choose_model(context: Context, model: str | None, weights: str | None) -> str | None:
    """The user's `--model` or, if they left the choice open, the one that suits the images."""
    if model is not None or weights not in (None, "none"):
        return model
    if weights == "none" and _has_tiny_images(context):  # Enlarging them would only waste time.
        return _FOR_TINY_IMAGES
    if context.prefer == "speed":
        if weights == "none":
            return _LIGHT.partition(".")[0]
        return next(name for name in (_LIGHT, _DENSENET) if name == _DENSENET or load_if_available(name))
    if weights == "none" or context.overrides.base != "fast":
        return None
    if key := context.network_setting:
        log.info("Training %s, since %s depends on the network. --model names another", _DENSENET, key)
        return None
    return _best_by_probes(context)


def _best_by_probes(context: Context) -> str | None:
    graphs = {name: graph for name in _HEAD_STARTS if (graph := load_if_available(name))}
    if len(graphs) < 2:
        return next(iter(graphs), None)
    found, images = probes.compare(list(graphs.values()), context)
    scores = dict(zip(graphs, found, strict=True))
    if max(found) < probes.INFORMATIVE and _DENSENET in scores:
        best, reason = _DENSENET, "no network knows such images, and this one relearns them quickly"
    else:
        best = max(scores, key=lambda name: scores[name] + _HEAD_STARTS[name])
        reason = (
            "its features suit them best" if scores[best] == max(found) else "it is close, and gains more"
        )
    listed = ", ".join(f"{graphs[name].card.architecture} {score:.2f}" for name, score in scores.items())
    log.info("Probe scores on %d training images, from 0 to 1: %s", images, listed)
    log.info("Chose %s: %s. --model names another", graphs[best].card.architecture, reason)
    return best


def _has_tiny_images(context: Context) -> bool:
    split = context.data.train
    paths = (split.paths[at] for at in range(0, len(split), 1 + len(split) // _IMAGES_MEASURED))
    return max(min(read_header(path).size) for path in paths) <= _TINY_SIDE

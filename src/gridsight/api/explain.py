"""`explain`: a picture of what a model has learned."""

import os
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.locate import locate
from gridsight.artifacts.torch_engine import TorchEngine
from gridsight.artifacts.weights import load_graph
from gridsight.core.errors import GridsightError, UnreadableImage, suggestion
from gridsight.core.files import output_path
from gridsight.core.images import ImageSource
from gridsight.core.results import Detections, Failure
from gridsight.explanation.activation import draw_activation
from gridsight.explanation.reuse import draw_reuse, feature_reuse
from gridsight.explanation.votes import draw_vote
from gridsight.inference.model import Model
from gridsight.inference.pipeline import run_network
from gridsight.inference.postprocess import probabilities
from gridsight.inference.views import Views
from gridsight.writers.pictures import PICTURE, save_picture


def explain(
    model: str | os.PathLike[str],
    image: ImageSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    label: str | None = None,
    device: str = "auto",
) -> Image.Image:
    """A picture of why `model` predicts as it does, which is also saved to `out` if that is given.

    For a classifier it is a class activation map, and for a detector the vote on its best detection. `label`
    picks another class than the best. With no image, it is a DenseNet's feature reuse.
    """
    if out is not None:
        out = output_path(out, ".png", "the picture")
        if isinstance(image, str | os.PathLike) and Path(image).resolve() == out.resolve():
            raise GridsightError(f"{out}: is the image to explain, so it is not replaced")
        PICTURE.check(out)
    if image is None and label is not None:
        raise GridsightError(f"label '{label}': needs an image to look for it in")
    graph = load_graph(locate(model))
    if image is None:
        picture = _feature_reuse(graph, os.fspath(model))
    else:
        picture = _reasons(graph, image, label, Hardware.choose(device, "float32"))
    if out is not None:
        save_picture(picture, out)
    return picture


def _feature_reuse(graph: Graph, name: str) -> Image.Image:
    card = graph.card
    if not (tables := feature_reuse(graph.network)):
        raise GridsightError(
            f"{name}: is a {card.architecture}, and only a DenseNet has feature reuse to show; give an image"
        )
    return _rendered(draw_reuse(tables, card.architecture, classifies=card.task == "classification"))


def _reasons(graph: Graph, image: ImageSource, label: str | None, hardware: Hardware) -> Image.Image:
    card, known = graph.card, graph.card.class_indices()
    if label is not None and label not in known:
        raise GridsightError(f"label '{label}': the model has no such class.{suggestion(label, known)}")
    engine = TorchEngine(graph, hardware)
    if card.task == "classification":
        (ran,) = run_network(card, engine, [image], Views())
        if isinstance(ran, Failure):
            raise UnreadableImage(ran.error)
        scores = probabilities(ran.viewed, ran.outputs, card)
        index = int(scores.argmax()) if label is None else known[label]
        return draw_activation(graph, image, index, float(scores[index]))
    found = Model(card, engine).predict(image, threshold=0)
    assert isinstance(found, Detections)
    rows = [row for row, index in enumerate(found.indices) if label is None or index == known[label]]
    if not rows:
        name = image if isinstance(image, str | os.PathLike) else "the image"
        raise GridsightError(f"{name}: the detector finds no {label or 'object'} in it to explain")
    return _rendered(draw_vote(graph, image, found, rows[0]))


def _rendered(figure: Figure) -> Image.Image:
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", size, pixels).convert("RGB")

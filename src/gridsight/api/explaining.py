"""`explain`: a picture of what a model has learned."""

import os
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from gridsight.artifacts.locating import locate
from gridsight.artifacts.weights import load_graph
from gridsight.core.errors import GridsightError
from gridsight.data.writers.pictures import refuse_to_replace, save_picture
from gridsight.explaining.reuse import draw_reuse, feature_reuse


def explain(model: str | os.PathLike[str], *, out: str | os.PathLike[str] | None = None) -> Image.Image:
    """A DenseNet's feature-reuse heat map, which is also saved to `out` if that is given."""
    if out is not None:
        if Path(out).suffix.lower() != ".png":
            raise GridsightError(f"{out}: the picture's name must end in .png")
        refuse_to_replace(Path(out))
    graph = load_graph(locate(model))
    card = graph.card
    if not (tables := feature_reuse(graph.network)):
        raise GridsightError(
            f"{model}: is a {card.architecture}, and only a DenseNet has feature reuse to show"
        )
    canvas = FigureCanvasAgg(draw_reuse(tables, card.architecture, classifies=card.task == "classification"))
    pixels, size = canvas.print_to_buffer()
    picture = Image.frombytes("RGBA", size, pixels).convert("RGB")
    if out is not None:
        save_picture(picture, Path(out))
    return picture

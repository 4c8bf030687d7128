"""The R-FCN paper's Figure 3: a detection's position-sensitive maps, its bins and their vote."""

from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle

from gridsight.artifacts.graph import Graph
from gridsight.core.arrays import Floats, Pixels
from gridsight.core.drawing import font_for
from gridsight.core.images import ImageSource
from gridsight.core.results import Detections
from gridsight.networks import RFCN
from gridsight.networks.rfcn.boxes import enlarge
from gridsight.networks.rfcn.pooling import pool_and_vote

_CONTEXT = 0.75
"""How much is shown beyond each side of the box, as a share of its longer side."""
_COLOURS = "RdBu_r"
_MOST_BINS_WITH_NUMBERS = 7


class Vote(NamedTuple):
    """All values are the class's logit less the background's, which is what decides the score."""

    maps: Floats
    """(k, k, h, w) one map for each bin."""
    bins: Floats
    """(k, k) each map's mean within its own bin. The vote is the mean of these."""


@torch.inference_mode()
def vote_on(graph: Graph, pixels: Pixels, box: Floats, label: int) -> Vote:
    """`box` is (4,) corners in `pixels`."""
    network, device = graph.network, graph.normalise.mean.device
    assert isinstance(network, RFCN)
    settings, k = network.settings, network.settings.bins
    shared = network.shared_maps(graph.normalise(torch.tensor(pixels, device=device)[None])).region_maps
    by_class = (network.score_maps(shared) if network.pools_first else shared)[0].unflatten(0, (-1, k * k))
    maps = by_class[1 + label] - by_class[0]
    # Each bin is pooled as a class of its own, in which the other bins' maps are zero.
    alone = (k * k * torch.eye(k * k, device=device)[..., None, None] * maps).flatten(0, 1)
    region = enlarge(torch.tensor(box, device=device).view(1, 1, 4), settings.context)
    bins = pool_and_vote(alone[None], region, k, network.neck.region_stride, settings.coverage)
    return Vote(maps.unflatten(0, (k, k)).cpu().numpy(), bins.view(k, k).cpu().numpy())


def draw_vote(graph: Graph, source: ImageSource, found: Detections, which: int) -> Figure:
    """For the detection in row `which` of `found`."""
    network = graph.network
    assert isinstance(network, RFCN)
    pixels, size = graph.card.resize.prepare(source)
    frame = pixels.shape[1::-1]
    box = (found.boxes[which] * (frame * 2) / (size * 2)).astype(np.float32)
    vote = vote_on(graph, pixels, box, int(found.indices[which]))
    margin = _CONTEXT * (box[2:] - box[:2]).max()
    view = np.clip([box[:2] - margin, box[2:] + margin], 0, frame)
    grid = enlarge(torch.tensor(box), network.settings.context).numpy()
    k, corner, extent = len(vote.bins), grid[:2], grid[2:] - grid[:2]
    height, width = np.multiply(vote.maps.shape[2:], network.neck.region_stride).tolist()
    limit = 1.2 * max(float(np.abs(vote.bins).max()), 1e-6)

    def frame_bins(panel: Axes, bins: list[tuple[int, ...]], colour: str) -> None:
        for row, column in bins:
            x, y = corner + extent / k * (column, row)
            panel.add_patch(Rectangle((x, y), extent[0] / k, extent[1] / k, fill=False, color=colour, lw=1.1))
        panel.set(xlim=view[:, 0], ylim=view[::-1, 1], xticks=[], yticks=[])

    figure = Figure(figsize=(13, 5.4), dpi=120, layout="constrained")
    title = " ".join(f"{found.labels[which]} {found.scores[which]:.2f}".split())
    figure.suptitle(
        title, parse_math=False, font=FontProperties(fname=str(font_for(title, 12).path), size=16)
    )
    left, middle, right = figure.subfigures(1, 3, squeeze=False, width_ratios=(1, 1.25, 1))[0]
    left.suptitle(f"The detection and its {k} by {k} bins")
    (photo := left.subplots()).imshow(pixels, extent=(0, frame[0], frame[1], 0))
    frame_bins(photo, list(np.ndindex(k, k)), "yellow")

    middle.suptitle("Each bin reads its own map")
    for place, panel in np.ndenumerate(middle.subplots(k, k, squeeze=False)):
        panel.imshow(vote.maps[place], _COLOURS, vmin=-limit, vmax=limit, extent=(0, width, height, 0))
        panel.add_patch(Rectangle(tuple(corner), extent[0], extent[1], fill=False, color="black", lw=0.4))
        frame_bins(panel, [place], "yellow")

    right.suptitle(f"The vote is their mean: {vote.bins.mean():+.1f}")
    pooled = (panel := right.subplots()).imshow(vote.bins, _COLOURS, vmin=-limit, vmax=limit)
    panel.set(xticks=[], yticks=[])
    for (row, column), value in np.ndenumerate(vote.bins) if k <= _MOST_BINS_WITH_NUMBERS else ():
        colour = "white" if abs(value) > limit / 2 else "black"
        panel.text(column, row, f"{value:+.1f}", ha="center", va="center", color=colour, size=9)
    right.colorbar(pooled, location="bottom", label="logit of the class, less the background's", shrink=0.8)
    return figure

"""The DenseNet paper's Figure 5: how much each layer of a block draws on each earlier one."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

from gridsight.networks import Classifier, Network
from gridsight.networks.densenet import DenseBlock
from gridsight.networks.densenet.block import Composite


def feature_reuse(network: Network) -> list[NDArray[np.float64]]:
    """For each dense block, (sources, targets) mean absolute weights; NaN where the source comes later.

    Source 0 is the block's input. The last target is the transition or the classifier after the block. In
    a bottleneck layer the weights are the 1x1 convolution's, which is the one that reads the sources.
    """
    stages = [dict(stage.named_children()) for stage in network.backbone.stages]
    tables = []
    for stage, following in zip(stages, [*stages[1:], {}], strict=True):
        if not isinstance(block := stage.get("block"), DenseBlock):
            continue
        targets: list[Tensor] = [layer[0].conv.weight for layer in block.composites()]
        if isinstance(transition := following.get("transition"), Composite):
            targets.append(transition.conv.weight)
        elif isinstance(network, Classifier):
            targets.append(network.output.weight)
        table = np.full((len(targets), len(targets)), np.nan)
        for column, weights in enumerate(targets):
            slices = weights.detach().split([block.inputs, *[block.growth] * column], dim=1)
            table[: column + 1, column] = [part.abs().mean().item() for part in slices]
        tables.append(table)
    return tables


def draw_reuse(tables: Sequence[NDArray[np.float64]], title: str, *, classifies: bool) -> Figure:
    """Each column is scaled by its own largest value, since batch norm makes a layer's scale arbitrary."""
    figure = Figure(figsize=(3.6 * len(tables) + 1, 4.2), dpi=130, layout="constrained")
    figure.suptitle(f"Feature reuse in {title}")
    panels = figure.subplots(1, len(tables), squeeze=False)[0]
    for number, (panel, table) in enumerate(zip(panels, tables, strict=True), start=1):
        count = len(table)
        shares = table / np.nanmax(table, axis=0).clip(1e-30)
        image = panel.imshow(shares, vmin=0, vmax=1, extent=(0.5, count + 0.5, count - 0.5, -0.5))
        reader = "transition" if number < len(tables) else "classifier" if classifies else ""
        step = max(1, round(count / 6))
        layers = list(range(step, count - step // 2 - bool(reader), step))
        panel.set_xticks([*layers, count], [*map(str, layers), reader or str(count)])
        panel.set_yticks([0, *layers], ["input", *map(str, layers)])
        if reader:
            panel.axvline(count - 0.5, color="white")
        panel.set(title=f"Dense block {number}", xlabel="target layer", ylabel="source layer")
    figure.colorbar(image, ax=panels, shrink=0.8, label="mean |weight|, relative to the target's largest")
    return figure

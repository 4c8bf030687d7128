import os
import subprocess
import sys

import numpy as np
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import box_iou

COLOURS = {"=red": (200, 40, 40), "green": (40, 200, 40), "파랑": (40, 40, 200)}


def write_colours(folder, per_class=15, seed=0):
    random = np.random.default_rng(seed)
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for number in range(per_class):
            pixels = random.normal(colour, 25, (40, 48, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


class Operators(TorchDispatchMode):
    """Notes what the operators within the block do."""

    def __init__(self):
        super().__init__()
        self.dtypes, self.copies_later = set(), False
        self.waiting = set()
        """Those whose result, or its size, the host must know before it can go on."""

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        else:
            waits = set(operator.tags) & {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        if waits or operator.namespace == "gridsight":
            self.waiting.add(operator.name())
        self.copies_later |= (keywords or {}).get("non_blocking", False)
        if isinstance(result := operator(*arguments, **(keywords or {})), torch.Tensor):
            self.dtypes.add(result.dtype)
        return result


def context_for(data, minutes=None, recipe="fast", hardware=None, **settings):
    """What a recipe is resolved in: by default, a CPU that plans as one with bf16 does."""
    from gridsight.artifacts.hardware import Hardware
    from gridsight.training.arguments import Overrides
    from gridsight.training.recipes.schema import Context

    class PlanningForBf16(Hardware):
        def autocast(self):  # Emulated, it would make a probe take minutes.
            return Hardware.choose("cpu").autocast()

    hardware = hardware or PlanningForBf16(torch.device("cpu"), bf16=True)
    return Context(data, hardware, Overrides.read(str(recipe), settings), minutes)


def step_at(trainer, progress, step=0):
    """One step at this point of a run."""
    trainer.state.steps, trainer.state.progress = step, progress
    return trainer.train_step(trainer.load_batch(step))


def python(*arguments, cwd=None, **environment):
    """Run a fresh interpreter. An environment variable given as None is unset."""
    merged = {key: str(value) for key, value in {**os.environ, **environment}.items() if value is not None}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=merged, check=False)


def cli(*arguments, **options):
    return python("-m", "gridsight", *arguments, **options)


def random_boxes(count, width, height, generator=None):
    corners = torch.rand(count, 2, 2, generator=generator) * torch.tensor([width, height])
    return corners.sort(dim=1).values.reshape(count, 4)


def assert_same_detections(first, second, *, pixels, score, floor=0.1):
    """Each side's detections above `floor` are the other's too. Near ties may come in either order."""
    for one, other in ((first, second), (second, first)):
        overlaps = box_iou(torch.tensor(one.boxes), torch.tensor(other.boxes)).numpy()
        for row in np.flatnonzero(one.scores > floor):
            twin = (overlaps[row] * (other.labels == one.labels[row])).argmax()
            assert other.labels[twin] == one.labels[row]
            np.testing.assert_allclose(other.boxes[twin], one.boxes[row], atol=pixels)
            np.testing.assert_allclose(other.scores[twin], one.scores[row], atol=score)

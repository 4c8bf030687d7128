"""The time and memory of a detector's training steps and predictions, against the number of classes.

    python benchmarks/many_classes.py [--classes 20 1200] [--steps 20]

Each count runs in a process of its own, with the `fast` recipe's network on ResNet-18 and random images.
"""

import json
import resource
import sys
import time

import torch
from harness import argument_parser, processor, row, timed

from gridsight.artifacts.hardware import Hardware
from gridsight.networks import build
from gridsight.training.recipes.detector import PYRAMID


def measure(classes: int, steps: int) -> dict[str, float]:
    hardware = Hardware.choose("cpu")
    detector = hardware.place(build("rfcn_resnet18", classes, detector=PYRAMID))
    detector.backbone.stages[:2].requires_grad_(False)
    optimizer = torch.optim.AdamW(detector.parameters(), 1e-4, fused=True)
    crops, photo = (
        torch.randn(shape).contiguous(memory_format=torch.channels_last)
        for shape in ((8, 3, 192, 192), (1, 3, 384, 512))
    )
    target = {"boxes": torch.tensor([[20.0, 30, 120, 150]]), "labels": torch.tensor([classes - 1])}

    def step() -> None:
        with hardware.autocast():
            loss = sum(detector.train().losses(crops, [target] * len(crops)).values())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def predict() -> None:
        with torch.no_grad(), hardware.autocast():
            detector.eval()(photo)

    results = {}
    for work in (step, predict):
        work()
        started = time.process_time()
        for _ in range(steps):
            work()
        results[work.__name__] = 1000 * (time.process_time() - started) / steps
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # In bytes on macOS, and KiB elsewhere.
    return results | {"peak": peak / (1e6 if sys.platform == "darwin" else 1e3)}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--classes", type=int, nargs="+", default=[20, 1200])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--json", action="store_true", help="measure the first count in this process")
    arguments = parser.parse_args()
    if arguments.json:
        print(json.dumps(measure(arguments.classes[0], arguments.steps)))
        return
    print(processor())
    row("classes", "step, CPU ms", "prediction, CPU ms", "peak MB")
    for classes in arguments.classes:
        _, (result,) = timed(__file__, "--json", "--classes", classes, "--steps", arguments.steps)
        row(classes, *(f"{value:,.0f}" for value in result.values()))


if __name__ == "__main__":
    main()

"""Times a training step on random images: training_step.py MODEL BATCH FORM [--steps N]

Every form gets channels-last, bf16 where it is native, fused SGD, and an allocator that keeps freed memory.
`gridsight` is our network, and `gridsight-compiled` that as the `compile` setting runs it. The others are
torchvision's: `eager`, `compiled` and `memory_efficient`.
For `rfcn_resnet18`, ours is the `fast` recipe's detector, and theirs is Faster R-CNN on the same backbone.
"""

import argparse
import json
import resource
import statistics
import time

import torch
import torchvision

from gridsight.artifacts.hardware import Hardware, keeping_freed_memory
from gridsight.core.model_names import small_network
from gridsight.core.resize import WholeImage
from gridsight.networks import build
from gridsight.training.recipes.detector import DETECTOR

DETECTOR_SIDE = 416
WARMING_STEPS = 3


def theirs(name, form):
    options = {"memory_efficient": True} if form == "memory_efficient" else {}
    if not (small := small_network(name)):
        return torchvision.models.get_model(name, **options)
    network = torchvision.models.DenseNet(
        small.width, (small.units,) * 3, 2 * small.width, num_classes=10, **options
    )
    network.features.conv0 = torch.nn.Conv2d(3, 2 * small.width, 3, padding=1, bias=False)
    del network.features.norm0, network.features.relu0, network.features.pool0
    return network


def compiled_if_asked(function, form):
    return torch.compile(function, mode="reduce-overhead") if form.endswith("compiled") else function


def classifying(name, form, batch, hardware):
    """The network, and a function that gives its loss."""
    network = hardware.place(build(name) if form.startswith("gridsight") else theirs(name, form))
    images = noise(batch, 32 if small_network(name) else 224, hardware)
    labels = torch.randint(10, (batch,), device=hardware.device)
    forward = compiled_if_asked(network, form)
    return network, hardware.autocast()(lambda: torch.nn.functional.cross_entropy(forward(images), labels))


def detecting(name, form, batch, hardware):
    images, starts = (
        noise(batch, DETECTOR_SIDE, hardware),
        300 * torch.rand(batch, 8, 2, device=hardware.device),
    )
    boxes, labels = torch.cat((starts, starts + 64), dim=2), torch.ones_like(starts[..., 0]).long()
    targets = [{"boxes": some, "labels": theirs} for some, theirs in zip(boxes, labels, strict=True)]
    if form.startswith("gridsight"):
        network = hardware.place(build(name, 7, detector=DETECTOR.detector))
        network.backbone.eval().stages[: DETECTOR.frozen_stages].requires_grad_(False)
        losses = compiled_if_asked(network.losses, form)
        return network, hardware.autocast()(lambda: sum(losses(images, targets).values()))
    import faster_rcnn

    network = faster_rcnn.build(7, WholeImage(DETECTOR_SIDE, DETECTOR_SIDE), hardware, pretrained=False)
    if form == "compiled":
        network.backbone.compile()
    return network, lambda: sum(network(list(images.sigmoid()), targets).values())


def noise(batch, side, hardware):
    return torch.randn(batch, side, side, 3, device=hardware.device).permute(0, 3, 1, 2)


def peak_megabytes(device):
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("batch", type=int)
    parser.add_argument("form")
    parser.add_argument("--steps", type=int, default=8)
    arguments = parser.parse_args()
    name, form, hardware = arguments.model, arguments.form, Hardware.choose()
    torch.backends.cudnn.benchmark = True
    task = detecting if name == "rfcn_resnet18" else classifying
    network, find_loss = task(name, form, arguments.batch, hardware)
    optimiser = torch.optim.SGD(network.parameters(), 1e-5, momentum=0.9, fused=True)
    before, times = peak_megabytes(hardware.device), []
    with keeping_freed_memory():
        for _ in range(WARMING_STEPS + arguments.steps):
            started = time.perf_counter()
            loss = find_loss()
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            loss.item()
            times.append(time.perf_counter() - started)
    speed, extra = (
        arguments.batch / statistics.median(times[WARMING_STEPS:]),
        peak_megabytes(hardware.device) - before,
    )
    print(json.dumps({"images_per_second": speed, "first_step": times[0], "megabytes": extra}))


if __name__ == "__main__":
    main()

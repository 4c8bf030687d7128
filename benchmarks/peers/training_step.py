"""Times a classifier's training step on random images: training_step.py MODEL BATCH FORM [--steps N]

Every form gets channels-last, bf16 where it is native, fused SGD, and an allocator that keeps freed memory.
`gridsight` is our network. The others are torchvision's: `eager`, `compiled` and `memory_efficient`.
"""

import argparse
import json
import resource
import statistics
import time

import torch
import torchvision

from gridsight.artifacts.hardware import Hardware
from gridsight.core.names import small_network
from gridsight.networks import build
from gridsight.training.allocator import keeping_freed_memory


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
    network = hardware.place(build(name) if form == "gridsight" else theirs(name, form))
    optimiser = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9, fused=True)
    side = 32 if small_network(name) else 224
    images = torch.randn(arguments.batch, side, side, 3, device=hardware.device).permute(0, 3, 1, 2)
    labels = torch.randint(10, (arguments.batch,), device=hardware.device)
    forward = torch.compile(network) if form == "compiled" else network
    before, times = peak_megabytes(hardware.device), []
    with keeping_freed_memory():
        for _ in range(2 + arguments.steps):
            started = time.perf_counter()
            with hardware.autocast():
                loss = torch.nn.functional.cross_entropy(forward(images), labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            loss.item()
            times.append(time.perf_counter() - started)
    speed, extra = arguments.batch / statistics.median(times[2:]), peak_megabytes(hardware.device) - before
    print(json.dumps({"images_per_second": speed, "first_step": times[0], "megabytes": extra}))


if __name__ == "__main__":
    main()

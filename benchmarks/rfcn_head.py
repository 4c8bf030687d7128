"""The point of the R-FCN paper's Table 3: what a head costs as proposals grow from 300 to 2,000.

    python benchmarks/rfcn_head.py

Both heads start from ResNet-101's conv4 maps of a 600 by 1,000 image, and score 20 classes. R-FCN runs
conv5 once over the image. The paper's Faster R-CNN runs it on every region, here with torchvision's layers
and RoIAlign.
"""

import time

import torch
from harness import argument_parser, row
from torchvision.models import resnet101
from torchvision.ops import roi_align

from gridsight.artifacts.hardware import Hardware, keeping_freed_memory
from gridsight.networks import build
from gridsight.networks.rfcn.model import SharedMaps

SIZE = (600, 1000)
REGIONS_AT_ONCE = 100


def milliseconds(work, repeats: int) -> str:
    """The best of several, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        float(work().sum())
        times.append(time.perf_counter() - started)
    return f"{1000 * min(times[1:]):,.0f}"


@torch.inference_mode()
def main() -> None:
    argument_parser(__doc__).parse_args()
    hardware = Hardware.choose()
    ours, conv5 = (hardware.place(one).eval() for one in (build("rfcn_resnet101"), resnet101().layer4))
    outputs = hardware.place(torch.nn.Linear(2048, 21 * 5))
    conv4 = torch.rand(1, 1024, 38, 63, device=hardware.device).contiguous(memory_format=torch.channels_last)

    def position_sensitive(regions):
        features = ours.neck.for_regions([ours.backbone.stages[-1](conv4)], [])
        maps = torch.cat((ours.score_maps(features), ours.box_maps(features)), dim=1)
        return ours.vote(SharedMaps(None, maps, SIZE), regions[None])[0]

    def per_region(regions):
        with torch.autocast(hardware.device.type, enabled=False):
            crops = roi_align(conv4, [regions], 14, 1 / 16, sampling_ratio=1)
        return outputs(conv5(crops.contiguous(memory_format=torch.channels_last)).mean((2, 3)))

    row("proposals", "R-FCN, ms", "conv5 per region, ms")
    for count in (300, 2000):
        corners = torch.rand(count, 2, 2, device=hardware.device) * conv4.new_tensor(SIZE[::-1])
        regions = corners.sort(dim=1).values.flatten(1)
        with hardware.autocast(), keeping_freed_memory():
            shared = milliseconds(lambda all_=regions: position_sensitive(all_), 5)
            each = milliseconds(
                lambda all_=regions: torch.cat([*map(per_region, all_.split(REGIONS_AT_ONCE))]), 1
            )
        row(f"{count:,}", shared, each)


if __name__ == "__main__":
    main()

"""torchvision's Faster R-CNN on a ResNet-18 pyramid: faster_rcnn.py DATA --minutes M --rate R

It gets channels-last, bf16 for the backbone and heads, fused AdamW with a warm-up and a cosine, flips,
decoded images in memory, anchors and an input size that suit small objects, and gridsight's own reader
and scorer. Only its training steps count against its minutes.
"""

import argparse
import itertools
import json
import math
import time

import numpy as np
import timm
import torch
from torchvision.models import resnet18
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import FrozenBatchNorm2d

from gridsight.artifacts.hardware import Hardware, keeping_freed_memory
from gridsight.core.images import decode
from gridsight.data import training_data
from gridsight.metrics.detection import score_detection
from gridsight.metrics.scores import GroundTruth, ImageDetections
from gridsight.training.recipes.detector import DETECTOR
from gridsight.training.tasks.detection import choose_resize


class Lowered(torch.nn.Module):
    """Runs a part in bf16 and hands back float32, which box arithmetic and RoIAlign need."""

    def __init__(self, part, hardware):
        super().__init__()
        self.part, self.hardware = part, hardware

    def forward(self, inputs):
        with self.hardware.autocast():
            return torch.utils._pytree.tree_map(torch.Tensor.float, self.part(inputs))


def build(classes, resize, hardware, pretrained=True):
    trunk = resnet18(norm_layer=FrozenBatchNorm2d)
    trunk.load_state_dict(timm.create_model("resnet18.tv_in1k", pretrained=pretrained).state_dict())
    model = FasterRCNN(
        _resnet_fpn_extractor(trunk, trainable_layers=3),
        classes + 1,
        min_size=resize.short_side,
        max_size=resize.long_side,
        rpn_anchor_generator=AnchorGenerator(((16,), (32,), (64,), (128,), (256,)), ((0.5, 1, 2),) * 5),
        box_batch_size_per_image=128,
        rpn_post_nms_top_n_test=300,
        box_score_thresh=0.001,
    )
    model.backbone, model.rpn.head = Lowered(model.backbone, hardware), Lowered(model.rpn.head, hardware)
    model.roi_heads.box_head = Lowered(model.roi_heads.box_head, hardware)
    return hardware.place(model)


def pixels_of(sample):
    return torch.from_numpy(np.array(decode(sample.path).image)).permute(2, 0, 1)


def train(model, split, rate, minutes, device):
    samples = [(pixels_of(s), s.boxes[~s.ignored], s.labels[~s.ignored]) for s in split]
    optimiser = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], weight_decay=0.05, fused=True
    )
    random, started = np.random.default_rng(0), time.monotonic()
    order = itertools.chain.from_iterable(random.permutation(len(samples)) for _ in itertools.count())
    for steps, index in enumerate(order):
        if (done := (time.monotonic() - started) / (60 * minutes)) >= 1:
            return steps
        pixels, boxes, labels = samples[index]
        if random.random() < 0.5:
            pixels, boxes = pixels.flip(2), boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (pixels.shape[2], 0) * 2
        target = {
            "boxes": torch.tensor(boxes, device=device).float(),
            "labels": torch.tensor(labels + 1, device=device),
        }
        optimiser.param_groups[0]["lr"] = rate * min(done / 0.05, (1 + math.cos(math.pi * done)) / 2)
        sum(model([pixels.to(device) / 255], [target]).values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimiser.step()
        optimiser.zero_grad()
    raise AssertionError("the order never ends")


@torch.inference_mode()
def score(model, split, classes, device):
    model.eval()
    outputs = (model([pixels_of(sample).to(device) / 255])[0] for sample in split)
    detections = [
        ImageDetections(*(t.cpu().numpy() for t in (o["boxes"], o["labels"] - 1, o["scores"])))
        for o in outputs
    ]
    return score_detection(
        [GroundTruth(s.boxes, s.labels, s.ignored) for s in split], detections, classes
    ).overall


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--rate", type=float, required=True)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    data, hardware = training_data(arguments.data, seed=0), Hardware.choose()
    classes = len(data.dataset.classes)
    model = build(classes, choose_resize(data.train, DETECTOR), hardware)
    with keeping_freed_memory():
        steps = train(model, data.train, arguments.rate, arguments.minutes, hardware.device)
    print(json.dumps({"steps": steps, **score(model, data.val, classes, hardware.device)}))


if __name__ == "__main__":
    main()

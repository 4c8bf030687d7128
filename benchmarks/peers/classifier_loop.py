"""An expert's fine-tuning loop for timm's DenseNet-121: classifier_loop.py DATA --minutes M --rate R

It gets channels-last, bf16 where native, fused AdamW with ten times the rate for the new head, a warm-up and
a cosine, label smoothing, random resized crops and flips of images decoded once, and an allocator that keeps
freed memory. Only its training steps count against its minutes. torch.compile would take most of them.
"""

import argparse
import itertools
import json
import math
import time
from pathlib import Path

import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from gridsight.artifacts.hardware import Hardware, keeping_freed_memory

NORMALISE = v2.Compose(
    [v2.ToDtype(torch.float32, scale=True), v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)


def logits_for(model, pixels, hardware):
    with hardware.autocast():
        return model(NORMALISE(pixels.to(hardware.device, memory_format=torch.channels_last)))


def train(model, images, rate, minutes, hardware):
    vary = v2.Compose([v2.RandomResizedCrop(224, scale=(0.35, 1)), v2.RandomHorizontalFlip()])
    groups = [(model.features, rate), (model.classifier, 10 * rate)]
    optimiser = torch.optim.AdamW(
        [{"params": part.parameters(), "peak": peak} for part, peak in groups], weight_decay=0.05, fused=True
    )
    order = DataLoader(range(len(images)), batch_size=16, shuffle=True, drop_last=True)
    started = time.monotonic()
    for steps, chosen in enumerate(itertools.chain.from_iterable(itertools.repeat(order))):
        if (done := (time.monotonic() - started) / (60 * minutes)) >= 1:
            return steps
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * min(done / 0.05, (1 + math.cos(math.pi * done)) / 2)
        logits = logits_for(model, torch.stack([vary(images[at][0]) for at in chosen]), hardware)
        labels = torch.tensor([images[at][1] for at in chosen], device=hardware.device)
        torch.nn.functional.cross_entropy(logits.float(), labels, label_smoothing=0.1).backward()
        optimiser.step()
        optimiser.zero_grad()
    raise AssertionError("the order never ends")


@torch.inference_mode()
def top1(model, folder, hardware):
    centre = v2.Compose([v2.Resize(256, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224), v2.PILToTensor()])
    batches = DataLoader(ImageFolder(folder, centre), batch_size=8)
    hits = [
        logits_for(model.eval(), pixels, hardware).argmax(1).cpu() == labels for pixels, labels in batches
    ]
    return torch.cat(hits).float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--rate", type=float, required=True)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    folder, hardware = ImageFolder(arguments.data / "train", v2.PILToTensor()), Hardware.choose()
    model = hardware.place(
        timm.create_model("densenet121.tv_in1k", pretrained=True, num_classes=len(folder.classes))
    )
    with keeping_freed_memory():
        steps = train(model, list(folder), arguments.rate, arguments.minutes, hardware)
        print(json.dumps({"steps": steps, "top1": top1(model, arguments.data / "val", hardware)}))


if __name__ == "__main__":
    main()

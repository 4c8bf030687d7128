"""Logistic regression on frozen DINOv2-small features: dinov2_probe.py DATA

The weights are those of facebook/dinov2-small, through timm. As in DINOv2's own linear evaluation, an image
is a 224-pixel centre crop, and its embedding is the class token joined to the mean of the patch tokens. The
network runs in bf16 where that is native. Cross-validation on `train` chooses the regularisation.
"""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

BF16 = torch.cpu.get_capabilities().get("avx512_bf16") and torch.backends.cpu.get_cpu_capability() == "AVX512"


@torch.inference_mode()
def embeddings(network, folder):
    images = ImageFolder(folder, timm.data.create_transform(224, crop_pct=0.875, interpolation="bicubic"))
    rows = []
    for pixels, _ in DataLoader(images, batch_size=16):
        tokens = network.forward_features(pixels.to(network.cls_token.dtype)).float()
        rows.append(torch.cat((tokens[:, 0], tokens[:, 1:].mean(1)), dim=1))
    return torch.cat(rows).numpy(), images.targets


def main():
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval()
    network.to(torch.bfloat16 if BF16 else torch.float32)
    (train, train_labels), (val, val_labels) = (
        embeddings(network, Path(sys.argv[1]) / split) for split in ("train", "val")
    )
    scaler = StandardScaler().fit(train)
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(-3, 1, 5)}, cv=3)
    search.fit(scaler.transform(train), train_labels)
    print(json.dumps({"top1": search.score(scaler.transform(val), val_labels), **search.best_params_}))


if __name__ == "__main__":
    main()

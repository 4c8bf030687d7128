"""timm in eager PyTorch, as its documentation uses it: timm_predict.py MODEL IMAGE..."""

import json
import sys

import timm
import torch
from PIL import Image
from timm.data import create_transform, resolve_model_data_config

BATCH = 8

name, *paths = sys.argv[1:]
model = timm.create_model(f"{name}.tv_in1k", pretrained=True).eval().to(memory_format=torch.channels_last)
transform = create_transform(**resolve_model_data_config(model))
with torch.inference_mode():
    for start in range(0, len(paths), BATCH):
        batch = torch.stack(
            [transform(Image.open(path).convert("RGB")) for path in paths[start : start + BATCH]]
        )
        for index in model(batch.contiguous(memory_format=torch.channels_last)).argmax(1).tolist():
            print(json.dumps(index))

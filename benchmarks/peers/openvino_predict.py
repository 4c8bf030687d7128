"""A hand-written OpenVINO pipeline around timm's network: openvino_predict.py FOLDER MODEL IMAGE...

It decodes on threads, infers through an asynchronous queue, and keeps its conversion and its compiled
model in FOLDER. If FOLDER has a MODEL.xml already, that is the network.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openvino as ov
from PIL import Image

folder, name, *paths = sys.argv[1:]
converted = Path(folder) / f"{name}.xml"
if not converted.exists():
    import timm
    import torch

    network = timm.create_model(f"{name}.tv_in1k", pretrained=True).eval()
    program = torch.export.export(network, (torch.zeros(1, 3, 224, 224),))
    steps = ov.preprocess.PrePostProcessor(ov.convert_model(program, input=[1, 3, 224, 224]))
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type().mean([123.675, 116.28, 103.53]).scale(
        [58.395, 57.12, 57.375]
    )
    ov.save_model(steps.build(), converted, compress_to_fp16=False)

resample = Image.Resampling.BILINEAR if "resnet" in name or "vgg" in name else Image.Resampling.BICUBIC


def load(path):
    image = Image.open(path).convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    return np.asarray(image.resize((width, height), resample).crop((left, top, left + 224, top + 224)))[None]


hint = "LATENCY" if len(paths) == 1 else "THROUGHPUT"
config = {"PERFORMANCE_HINT": hint, "CACHE_DIR": folder}
if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":  # OpenVINO would still choose bf16, and fail.
    config["INFERENCE_PRECISION_HINT"] = "f32"
queue = ov.AsyncInferQueue(ov.Core().compile_model(converted, "CPU", config))
answers = {}
queue.set_callback(
    lambda request, place: answers.update({place: int(request.get_output_tensor(0).data.argmax())})
)
with ThreadPoolExecutor(2) as pool:
    for place, pixels in enumerate(pool.map(load, paths)):
        queue.start_async(pixels, place)
queue.wait_all()
for place in range(len(paths)):
    print(json.dumps(answers[place]))

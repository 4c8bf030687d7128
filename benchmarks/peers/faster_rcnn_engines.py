"""Faster R-CNN's images per second on each engine: faster_rcnn_engines.py IMAGES.npy

`eager` has torchvision's defaults. The exports have 300 proposals, as R-FCN has, and a fixed input size.
"""

import io
import json
import sys
import time
import warnings

import numpy as np
import onnxruntime
import openvino as ov
import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

SECONDS = 5


def build(**options):
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    model = FasterRCNN(backbone, 4, min_size=min(images.shape[2:]), max_size=max(images.shape[2:]), **options)
    # As in a trained one, few regions score enough to reach the last NMS.
    torch.nn.init.constant_(model.roi_heads.box_predictor.cls_score.bias[:1], 3.5)
    return model.eval()


def speed(run, finish=lambda: None):
    for image in images[:3]:
        run(image)
    finish()
    started, count = time.monotonic(), 0
    while time.monotonic() - started < SECONDS:
        run(images[count % len(images)])
        count += 1
    finish()
    return count / (time.monotonic() - started)


warnings.simplefilter("ignore")
torch.manual_seed(0)
images = np.ascontiguousarray(np.load(sys.argv[1]).transpose(0, 3, 1, 2) / np.float32(255))
eager, export = build(), io.BytesIO()
with torch.no_grad():
    speeds = {"eager": speed(lambda image: eager([torch.from_numpy(image)]))}
    example = ([torch.from_numpy(images[0])],)
    torch.onnx.export(
        build(rpn_post_nms_top_n_test=300), example, export, input_names=["image"], dynamo=False
    )
session = onnxruntime.InferenceSession(export.getvalue())
speeds["ONNX Runtime"] = speed(lambda image: session.run(None, {"image": image}))
core = ov.Core()
queue = ov.AsyncInferQueue(
    core.compile_model(core.read_model(export.getvalue()), "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
)
speeds["OpenVINO"] = speed(queue.start_async, queue.wait_all)
print(json.dumps(speeds))

"""ultralytics on a CPU. It is under the AGPL, so it has an environment of its own: see docs/benchmarks.md.

    ultralytics_yolo.py speed FOLDER_OR_VIDEO --size HEIGHT WIDTH [--weights FILE] [--int8 DATA.yaml]
    ultralytics_yolo.py train DATA.yaml YOLOV5N.pt --minutes M [--set KEY=VALUE...]

`speed` exports to OpenVINO and times its own `predict` loop from files to boxes, at its best batch size.
Without `--weights` that is YOLO11n untrained, which finds nothing and so is spared most of NMS.

`train` starts YOLOv5n from the COCO weights of its backbone and neck, and prints its detections on `val`.
Only the training loop counts against its minutes. Beyond its own settings it gets every core, where it would
leave one idle, and channels last and native bf16, which it offers only on a GPU.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch
import yaml

TRAINING = {
    "imgsz": 416,
    "batch": 8,
    "nbs": 8,  # By default 64 images make one update, which leaves a short run too few.
    "optimizer": "AdamW",
    "lr0": 0.002,
    "momentum": 0.9,
    "warmup_epochs": 0.5,
    "warmup_bias_lr": 0.0,
    "mosaic": 0.0,
    "cache": "ram",
    "amp": False,
    "val": False,
    "plots": False,
    "deterministic": False,
}
BATCHES = (1, 8)
THREADS = torch.get_num_threads()
"""Read before ultralytics lowers it."""

if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":  # OpenVINO would still choose bf16, and fail.
    import openvino

    _compile = openvino.Core.compile_model
    openvino.Core.compile_model = lambda core, model, device_name, config=None: _compile(
        core, model, device_name, {**(config or {}), "INFERENCE_PRECISION_HINT": "f32"}
    )


def import_offline(scratch):
    """Its `YOLO` class, with settings in `scratch` that keep it from reporting, installing or downloading."""
    os.environ.update(
        YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(scratch)
    )
    import ultralytics

    ultralytics.settings.update(sync=False)
    # Even offline it fetches these fonts, unless it finds files of their names.
    fonts = Path(importlib.util.find_spec("matplotlib").origin).with_name("mpl-data") / "fonts" / "ttf"
    for name in ("Arial.ttf", "Arial.Unicode.ttf"):
        shutil.copy(fonts / "DejaVuSans.ttf", ultralytics.utils.USER_CONFIG_DIR / name)
    return ultralytics.YOLO


def speed(yolo, arguments, scratch):
    weights = scratch / "network.pt"
    if arguments.weights:
        shutil.copy(arguments.weights, weights)
    else:
        from ultralytics.nn.tasks import DetectionModel

        untrained = yolo("yolo11n.yaml")
        untrained.model = DetectionModel("yolo11n.yaml", nc=arguments.classes)
        untrained.save(weights)
    options = {"quantize": 8, "data": str(arguments.int8)} if arguments.int8 else {}
    speeds = {}
    for batch in BATCHES:
        shape = {"imgsz": arguments.size, "batch": batch}
        model = yolo(yolo(weights).export(format="openvino", **shape, **options), task="detect")
        model.predict(torch.zeros(*arguments.size, 3, dtype=torch.uint8).numpy(), **shape)
        started = time.monotonic()
        count = sum(1 for _ in model.predict(str(arguments.source), stream=True, **shape))
        speeds[f"batch {batch}"] = count / (time.monotonic() - started)
    best = max(speeds, key=speeds.get)
    return {"images_per_second": speeds[best], "mode": best, "images": count}


class Placeholder:
    """Takes the place of every class and function that a checkpoint names, so that none of them runs."""

    def __init__(self, *_):
        pass

    def __setstate__(self, state):
        self.state = state

    def tensors(self, prefix=""):
        for name, value in (self.state["_parameters"] | self.state["_buffers"]).items():
            yield prefix + name, value
        for name, module in self.state["_modules"].items():
            yield from module.tensors(f"{prefix}{name}.")


def coco_start(yolo, checkpoint, out):
    names = torch.serialization.get_unsafe_globals_in_checkpoint(checkpoint)
    with torch.serialization.safe_globals([(Placeholder, name) for name in names]):
        tensors = dict(torch.load(checkpoint, "cpu", weights_only=True)["model"].tensors())
    start = yolo("yolov5n.yaml")
    head = f"model.{len(start.model.model) - 1}."
    body = {name: tensors[name] for name in start.model.state_dict() if not name.startswith(head)}
    start.model.load_state_dict(body, strict=False)
    start.save(out)
    return yolo(out)


def use_the_whole_cpu(trainer):
    torch.set_num_threads(THREADS)
    network, plain = trainer.model.to(memory_format=torch.channels_last), trainer.model.predict
    bf16 = torch.cpu.get_capabilities().get("avx512_bf16") and "ATEN_CPU_CAPABILITY" not in os.environ

    def predict(images):
        with torch.autocast("cpu", torch.bfloat16, enabled=bool(bf16)):
            outputs = plain(images.contiguous(memory_format=torch.channels_last))
        return torch.utils._pytree.tree_map(torch.Tensor.float, outputs)

    network.forward = lambda batch: network.loss(batch, predict(batch["img"]))


def train(yolo, arguments, scratch):
    changes = {key: yaml.safe_load(value) for key, value in (text.split("=") for text in arguments.set)}
    settings = TRAINING | {"time": arguments.minutes / 60, "seed": arguments.seed} | changes
    model, times = coco_start(yolo, arguments.checkpoint, scratch / "start.pt"), []
    model.add_callback("on_train_start", use_the_whole_cpu)
    for event in ("on_train_start", "on_train_batch_end"):
        model.add_callback(event, lambda _: times.append(time.monotonic()))
    model.train(data=str(arguments.data), device="cpu", project=str(scratch), **settings)
    weights = shutil.copy(model.trainer.last, arguments.data.with_name("trained.pt"))
    folder = arguments.data.parent / "val" / "images"
    results = yolo(weights).predict(str(folder), stream=True, imgsz=settings["imgsz"], conf=0.001)
    detections = {Path(result.path).stem: result.boxes.data.tolist() for result in results}
    done = {"seconds": times[-1] - times[0], "steps": len(times) - 1, "size": settings["imgsz"]}
    return done | {"weights": str(weights), "detections": detections}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing, training = commands.add_parser("speed"), commands.add_parser("train")
    timing.set_defaults(command=speed)
    timing.add_argument("source", type=Path)
    timing.add_argument("--size", type=int, nargs=2, required=True)
    timing.add_argument("--classes", type=int, default=80)
    timing.add_argument("--weights", type=Path)
    timing.add_argument("--int8", type=Path)
    training.set_defaults(command=train)
    training.add_argument("data", type=Path)
    training.add_argument("checkpoint", type=Path)
    training.add_argument("--minutes", type=float, required=True)
    training.add_argument("--seed", type=int, default=0)
    training.add_argument("--set", nargs="*", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        result = arguments.command(import_offline(Path(scratch)), arguments, Path(scratch))
    print(json.dumps(result))


if __name__ == "__main__":
    main()

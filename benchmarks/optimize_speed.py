"""What `optimize` gains with its defaults, through `predict` on a large folder. See inference.py."""

from pathlib import Path

from harness import GRIDSIGHT, PEERS, dataset, repeated, row, timed
from predict_speed import labelled_photos, seconds_and_top1, warm

import gridsight
from gridsight.data import TrainingData, training_data

IMAGES = 2000


def optimize(model: object, data: Path, folder: Path) -> tuple[Path, dict]:
    out = folder / f"{Path(str(model)).name}-optimized.onnx"
    seconds, (result,) = timed(*GRIDSIGHT, "optimize", model, data, "--out", out, "--json")
    changes = ", ".join(result["changes"]) or "nothing"
    sizes = " to ".join(f"{result[when]['megabytes']:.0f}" for when in ("before", "after"))
    print(f"{out.stem}: {changes}; {sizes} MB; agreement {result['agreement']:.3f}; took {seconds:.0f} s")
    return out, result


def compare(name: str, commands: dict[str, tuple], paths: list[Path], truth: list[int]) -> None:
    """The first command is the peer."""
    count = IMAGES // 4 if "vgg" in name else IMAGES
    paths, truth, peer = repeated(paths, count), repeated(truth, count), 0.0
    for program, command in commands.items():
        warm(command, paths)
        seconds, top1 = seconds_and_top1(command, paths, truth)
        peer = peer or seconds
        row(name, program, f"{len(paths) / seconds:.0f}", f"{peer / seconds:.2f}", f"top-1 {top1:.3f}")


def published(models: list[str], folder: Path) -> None:
    for model in models:
        out, _ = optimize(model, dataset("photos"), folder)
        commands = {
            "OpenVINO by hand": (PEERS / "openvino_predict.py", folder, model),
            "optimized": (*GRIDSIGHT, "predict", out, "--json"),
        }
        compare(model, commands, *labelled_photos(model))


def trained(runs: dict[Path, Path], folder: Path) -> None:
    for run, source in runs.items():
        data, plain = training_data(source, seed=0), gridsight.export(run, folder / f"{run.name}.onnx")
        out, result = optimize(run, source, folder)
        if data.dataset.task == "detection":
            _detector(run.name, {"before": plain, "after": out}, list(data.val.paths), result)
            continue
        commands = {
            "OpenVINO and NNCF by hand": _with_nncf(plain, data),
            "plain export": (*GRIDSIGHT, "predict", plain, "--json"),
            "optimized": (*GRIDSIGHT, "predict", out, "--json"),
        }
        compare(run.name, commands, list(data.val.paths), data.val.labels.tolist())


def light(run: Path, densenet: Path, source: Path, folder: Path) -> None:
    """A `--prefer speed` classifier, against DenseNet-121 in NNCF's int8."""
    data, peer = training_data(source, seed=0), gridsight.export(densenet, folder / f"{densenet.name}.onnx")
    commands = {
        "DenseNet-121, OpenVINO and NNCF by hand": _with_nncf(peer, data),
        "as trained": (*GRIDSIGHT, "predict", run, "--json"),
        "optimized": (*GRIDSIGHT, "predict", optimize(run, source, folder)[0], "--json"),
    }
    compare(run.name, commands, list(data.val.paths), data.val.labels.tolist())


def _with_nncf(export: Path, data: TrainingData) -> tuple:
    """The command that predicts with NNCF's int8 of this export."""
    timed(PEERS / "nncf_int8.py", export, export.with_suffix(".xml"), *list(data.train.paths)[::2])
    return PEERS / "openvino_predict.py", export.parent, export.stem


def _detector(name: str, files: dict[str, Path], paths: list[Path], result: dict) -> None:
    paths, plain = repeated(paths, IMAGES // 2), 0.0
    for when, file in files.items():
        warm(command := (*GRIDSIGHT, "predict", file, "--json"), paths)
        seconds, _ = timed(*command, *paths)
        plain, metrics = plain or seconds, result[when]["metrics"]
        scores = f"AP50 {metrics['ap50']:.3f}, AP {metrics['ap']:.3f}"
        program = "plain export" if when == "before" else "optimized"
        row(name, program, f"{len(paths) / seconds:.0f}", f"{plain / seconds:.2f}", scores)

"""The command line: arguments, printing and exit codes. Commands import what they need when they run."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Callable

import typer

from gridsight.cli.check import check
from gridsight.cli.demo import demo
from gridsight.cli.evaluate import evaluate
from gridsight.cli.explain import explain
from gridsight.cli.export import export
from gridsight.cli.models import models
from gridsight.cli.optimize import optimize
from gridsight.cli.predict import predict
from gridsight.cli.train import train
from gridsight.core.errors import GridsightError
from gridsight.core.text import printable

app = typer.Typer(
    help="Train, evaluate and run image classifiers and detectors on your own labelled images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_EXAMPLES: dict[Callable[..., None], list[str]] = {
    demo: ["demo"],
    models: ["models --json"],
    check: ["check my-data", "check labels.csv --images photos"],
    train: ["train my-data --minutes 5", "train my-data --epochs 20 --set augmentation.flip=false"],
    evaluate: ["eval runs/my-data my-data --report scores.html"],
    predict: [
        "predict densenet121 photo.jpg",
        "predict runs/my-data new-images --draw drawn --csv found.csv",
    ],
    export: ["export runs/my-data --out model.onnx"],
    optimize: ["optimize runs/my-data my-data --out fast.onnx --max-drop 0.5"],
    explain: ["explain runs/my-data photo.jpg --out why.png"],
}
for command, examples in _EXAMPLES.items():
    lines = "".join(f"\n  gridsight {example}" for example in examples)
    app.command(examples[0].split()[0], epilog=f"\b\nExamples:{lines}")(command)  # \b stops the rewrapping.


class _ToStderr(logging.Handler):
    """Looks the stream up each time, because a live progress bar stands in for it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + "\n".join(map(printable, record.getMessage().split("\n"))), file=sys.stderr)


def main() -> None:
    log = logging.getLogger("gridsight")
    log.handlers, log.propagate = [_ToStderr()], False
    log.setLevel(logging.INFO)
    # Pillow warns from half of the pixel limit that we state and enforce.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A class name must not be fatal on a legacy console.
        sys.stdout.reconfigure(errors="backslashreplace")
    # OpenMP's long default spin makes torch dozens of times slower once another program wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    try:
        app(prog_name="gridsight")
    except GridsightError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "onnx_ir", "huggingface_hub"):
            raise
        print(
            f"error: {error.name} is not installed; without it, gridsight only runs .onnx exports",
            file=sys.stderr,
        )
        sys.exit(2)

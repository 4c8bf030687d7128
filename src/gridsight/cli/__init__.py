"""The command line: arguments, printing and exit codes. Commands import what they need when they run."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
import warnings
from typing import NoReturn

import click

from gridsight.cli.check import check
from gridsight.cli.demo import demo
from gridsight.cli.evaluate import evaluate
from gridsight.cli.explain import explain
from gridsight.cli.export import export
from gridsight.cli.models import models
from gridsight.cli.optimize import optimize
from gridsight.cli.predict import predict
from gridsight.cli.serve import serve
from gridsight.cli.train import train
from gridsight.core.errors import GridsightError
from gridsight.core.text import printable

app = click.Group(
    commands=[demo, models, check, train, evaluate, predict, serve, export, optimize, explain],
    help="Train, evaluate and run image classifiers and detectors on your own labelled images.",
    epilog="Start with `gridsight demo`, or `gridsight train my-data --minutes 5`.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(package_name="gridsight", message="%(prog)s %(version)s")(app)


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
    atexit.register(_skip_the_last_collection)
    try:
        app(prog_name="gridsight", standalone_mode=False)
        print(end="", flush=True)  # Here a full disk can still be reported, and at exit it cannot.
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:  # Ctrl-C
        sys.exit(128 + signal.SIGINT)
    except GridsightError as error:
        _fail(str(error))
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        _fail(None, 1)
    except OSError as error:
        if error.filename:  # Even asking whether a path exists raises one, in a closed folder.
            _fail(f"{error.filename}: {error.strerror}")
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _fail(f"the output cannot be written ({error.strerror}); make room, or send it elsewhere")
        raise
    except ModuleNotFoundError as error:
        if error.name not in (
            "torch",
            "torchvision",
            "timm",
            "onnx_ir",
            "onnxscript",
            "huggingface_hub",
            "filelock",
        ):
            raise
        _fail(f"{error.name} is not installed; without it, gridsight only runs .onnx exports")


def _skip_the_last_collection() -> None:
    """Python would spend a tenth of one prediction's time searching the imports for garbage at exit."""
    if "triton" not in sys.modules:  # PyTorch may import it, and it reports frozen objects as leaks.
        gc.freeze()


def _fail(message: str | None, status: int = 2) -> NoReturn:
    try:
        print(end="", flush=True)
    except OSError:  # Or Python would try again at exit, and print its own complaint.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if message:
        print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(status)

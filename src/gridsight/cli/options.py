"""Arguments and options that several commands share."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAliasType, get_args

import click

from gridsight.core import choices
from gridsight.core.errors import GridsightError

PATH = click.Path(path_type=Path, readable=False)
"""Unchecked: whoever opens a file says what is wrong with it."""

_ARGUMENTS = {
    "MODEL": "rfcn, a catalog name, a Hugging Face id, a model file, a run folder or an export.",
    "DATA": "A dataset's folder, .zip or annotation file, or a benchmark's name (cifar10).",
    "INPUT": "An image, a video, a glob, a folder, a camera's number or a stream's URL.",
}


def command(*examples: str, takes: str = "") -> Callable[[Callable[..., None]], click.Command]:
    """The first word of an example is the command's name. `takes` lists the arguments to describe."""
    # \b keeps click from rewrapping the paragraph.
    lines = "".join(f"\n  gridsight {example}" for example in examples)
    paragraphs = [*(f"{name}: {_ARGUMENTS[name]}" for name in takes.split()), f"\b\nExamples:{lines}"]
    return click.command(examples[0].split()[0], epilog="\n\n".join(paragraphs))


def _choice(name: str, alias: TypeAliasType, explanation: str) -> Callable[[Any], Any]:
    words = get_args(alias.__value__)
    return click.option(name, type=click.Choice(words), default=words[0], help=explanation)


def _parse_scales(_context: object, _option: object, text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(scale) for scale in text.split(",")]
    except ValueError:
        raise GridsightError(f"--scales {text}: write whole numbers with commas, as in 256,384,512") from None


def _parse_classes(_context: object, _option: object, text: str | None) -> list[str] | None:
    """As a row of CSV, so that a name with a comma in it can be quoted."""
    return (
        None if text is None else [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    )


def out_file(name: str) -> Callable[[Any], Any]:
    return click.option("--out", type=PATH, required=True, metavar=name, help="The file to write.")


out_folder = click.option("--out", type=PATH, metavar="DIR", help="By default, a new folder in runs/.")
images = click.option(
    "--images", type=PATH, metavar="DIR", help="Where the images are, if not with their labels."
)
classes = click.option("--classes", callback=_parse_classes, metavar="A,B", help="Keep only these classes.")
background = click.option(
    "--background", type=PATH, metavar="DIR", help="A folder of images that hold none of the classes."
)
prefer = _choice("--prefer", choices.Preference, "speed trains a light network that predicts faster.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
device = click.option("--device", default="auto", metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")
engine = _choice("--engine", choices.EngineName, "auto is torch on a GPU and openvino on a CPU.")
precision = _choice("--precision", choices.Precision, "auto is bf16 where the hardware has it.")
views = _choice(
    "--views", choices.ViewsName, "Which crops and mirrors of each image a classifier averages over."
)
scales = click.option(
    "--scales",
    callback=_parse_scales,
    metavar="PIXELS,...",
    help="Short sides to test at; by default, the model's.",
)
ensemble = click.option(
    "--ensemble", multiple=True, metavar="MODEL", help="Another classifier to average with. Repeatable."
)


def prediction_options(function: Callable[..., None]) -> Callable[..., None]:
    """How a model is loaded and shown images, which `predict` and `eval` must offer alike."""
    for option in reversed((views, scales, ensemble, device, engine, precision)):
        function = option(function)
    return function

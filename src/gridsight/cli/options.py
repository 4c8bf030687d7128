"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from gridsight.core import choices
from gridsight.core.errors import GridsightError

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A catalog name (densenet121), a Hugging Face id, a model file, a run folder or an export.",
        show_default=False,
    ),
]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A dataset's folder, its annotation file, or a benchmark's name (cifar10).",
        show_default=False,
    ),
]
Images = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="Where the images are, if not with their labels."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Engine = Annotated[choices.EngineName, typer.Option(help="auto is torch on a GPU and openvino on a CPU.")]
Precision = Annotated[choices.Precision, typer.Option(help="auto is bf16 where the hardware has it.")]
Views = Annotated[
    choices.ViewsName, typer.Option(help="Which crops and mirrors of each image a classifier averages over.")
]
Scales = Annotated[
    str | None, typer.Option(metavar="PIXELS,...", help="Short sides to test at; by default, the model's.")
]
Ensemble = Annotated[
    list[str] | None, typer.Option(metavar="MODEL", help="Another classifier to average with. Repeatable.")
]


def parse_scales(text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(scale) for scale in text.split(",")]
    except ValueError:
        raise GridsightError(f"--scales {text}: write whole numbers with commas, as in 256,384,512") from None

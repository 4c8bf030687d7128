"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from gridsight.core import choices

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A catalog name (densenet121), a Hugging Face id, a model file, a run folder or an export.",
        show_default=False,
    ),
]
Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A dataset's folder or its annotation file.", show_default=False),
]
Images = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="Where the images are, if not with their labels."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Engine = Annotated[choices.EngineName, typer.Option(help="auto is torch on a GPU and openvino on a CPU.")]
Precision = Annotated[choices.Precision, typer.Option(help="auto is bf16 where the hardware has it.")]

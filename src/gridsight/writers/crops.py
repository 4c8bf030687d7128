"""Detected objects cut out into a folder per class, which is then a classification dataset."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gridsight.core.files import replacing
from gridsight.core.results import Detections
from gridsight.data import names
from gridsight.data.listing import CROP_MARK
from gridsight.writers.targets import (
    WHOLE,
    Origin,
    Targets,
    Write,
    boxes_only,
    origin_of,
    plain_name,
    require_new,
)


@contextmanager
def crop_writer(folder: Path, inputs: Sequence[Origin], shard: slice = WHOLE) -> Iterator[Write]:
    """A JPEG for each object, named after its image, its frame if it has one, and its row."""
    # Subfolders are flattened, since a reader would take one called `train` for a split.
    targets = Targets(folder, inputs, lambda name: Path("_".join(name.parts).lstrip(".")))
    own = {targets[one].name for one in inputs[shard]}
    earlier = (crop for crop in folder.glob("*/*.jpg") if re.sub(r"(-\d+)+$", "", crop.stem) in own)
    require_new(folder, shard, earlier)
    folders: dict[str, str] = {}

    def folder_of(label: str) -> Path:
        if label not in folders:
            name, taken = plain_name(label), set(map(names.folded, folders.values()))
            while names.folded(name) in taken:  # Two classes, such as `a/b` and `a:b`, must not be mixed.
                name += "_"
            folders[label] = name
        return folder / folders[label]

    def write(result: Detections) -> None:
        stem = targets[origin_of(result)].name + ("" if result.frame is None else f"-{result.frame:06}")
        for row, (label, crop) in enumerate(zip(result.labels.tolist(), result.crops(), strict=True)):
            with replacing(folder_of(label) / f"{stem}-{row}.jpg") as scratch:
                crop.save(scratch, quality=95, comment=CROP_MARK)

    yield boxes_only(folder, write, frames=True)

"""`writer`: the tables, pictures and label files of `gridsight predict`, from Python."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Unpack

from gridsight.data.inputs import Location, find_inputs
from gridsight.inference.model import Model
from gridsight.writers import Destinations, Write, open_writers


def writer(
    model: Model, inputs: Location | Iterable[Location] = (), **where: Unpack[Destinations]
) -> AbstractContextManager[Write]:
    """A context manager that yields a function, to be called with each of `model`'s results.

    `inputs` are the files, folders, globs, cameras or URLs that the results will be for. Only a table can
    do without them. The keywords are `csv`, `draw`, `crops`, `voc`, `yolo`, and `coco` with `coco_ids`.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike | int) else list(inputs)
    return open_writers(model.card, find_inputs(given) if given else [], where)

"""Background images: a folder of pictures that hold none of a dataset's classes."""

from dataclasses import replace

import numpy as np

from gridsight.core.arrays import Flags
from gridsight.core.errors import GridsightError
from gridsight.core.files import expanded
from gridsight.data.builder import SplitBuilder
from gridsight.data.dataset import Split
from gridsight.data.index import Location
from gridsight.data.listing import Listing
from gridsight.data.paths import File

BACKGROUND = "background"
"""Their name beside the splits'."""
_SOURCE = np.iinfo(np.uint16).max
"""In `Split.sources`, where it is no dataset's position."""


def is_background(split: Split) -> Flags:
    """(images,)"""
    return np.equal(split.sources, _SOURCE)


def read_background(folder: Location, *, single_label: bool) -> Split:
    """Every image below `folder`, with no labels. A `single_label` task can have none."""
    if single_label:
        raise GridsightError(
            f"{folder}: this classifier names one class for every image, so it has no background; "
            "add the images to the dataset as a class of their own"
        )
    builder, root = SplitBuilder(), expanded(folder)
    for parent, contents in Listing().walk(root) if root.is_dir() else ():
        for file in (File(parent, name) for name in contents.images):
            builder.add_image(file, origin=file)
    if not len(builder):
        raise GridsightError(f"{folder}: is not a folder of images, which --background needs")
    split = builder.build(relative=False)
    return replace(split, sources=np.full(len(split), _SOURCE, np.uint16))

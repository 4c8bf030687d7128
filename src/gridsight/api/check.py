"""`check`: what a dataset holds, and everything that is wrong with it."""

import os

from gridsight.data.check_report import CheckReport
from gridsight.data.checks import audit
from gridsight.data.index import index_dataset
from gridsight.downloads import locate_dataset


def check(data: str | os.PathLike[str], images: str | os.PathLike[str] | None = None) -> CheckReport:
    """Read every label and decode every image of `data`, a dataset's folder or its annotation file.

    `images` is the folder of the images, where they do not lie with their labels. Faults in single
    images, files or lines are listed in the report. Only data that cannot be read at all raises.
    """
    dataset, _ = audit(index_dataset(locate_dataset(data), images))
    return CheckReport.of(dataset)

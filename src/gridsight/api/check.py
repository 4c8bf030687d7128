"""`check`: what a dataset holds, and everything that is wrong with it."""

from collections.abc import Sequence

from gridsight.data.check_report import CheckReport
from gridsight.data.checks import audit
from gridsight.data.index import Location, Locations, index_dataset, locations
from gridsight.downloads import locate_dataset


def check(
    data: Locations, images: Location | None = None, *, classes: Sequence[str] | None = None
) -> CheckReport:
    """Read every label and decode every image of `data`: a dataset's folder, label file or .zip, or several.

    `images` is the folder of the images, where they do not lie with their labels. `classes` keeps only those.
    Faults in single images, files or lines are listed in the report. Only data that cannot be read at all
    raises.
    """
    dataset, _ = audit(
        index_dataset([locate_dataset(one) for one in locations(data)], images, classes=classes)
    )
    return CheckReport.of(dataset)

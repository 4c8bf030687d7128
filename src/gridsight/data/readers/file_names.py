"""Classes in the names of the images, as in `cat.0.jpg` and `great_pyrenees_12.jpg`."""

import re

from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.listing import image_stem
from gridsight.data.masks import refuse_masks
from gridsight.data.paths import File
from gridsight.data.problems import Kind, quoted
from gridsight.data.readers.folders import without_drawings

_NAME_AND_NUMBER = re.compile(r"(\D*[^\W\d_])[-._ ]*\(?\d+\)?")
_CAMERA_NAMES = re.compile(
    r"(img|images?|dsc[a-z]?|dji|pxl|gopr|p|pic|pictures?|photos?|frames?|scan|shot|screenshot|capture|cam|camera"
    r"|download|file|sample|untitled|vid|video|[a-z])|(img|dsc)[\W_].*",
    re.IGNORECASE,
)


def read(builder: DatasetBuilder) -> Dataset:
    """The dataset has no splits unless every image outside `test` has such a name, and classes repeat."""
    survey, found = builder.survey, []
    for folder, _ in survey.listing.walk(survey.root, survey.is_off_limits):
        split = survey.split_of(folder)
        images = without_drawings(builder, folder) if survey.wants(split) else []
        classes = [_class_in(name) for name in images]
        if all(classes):
            found += [(split, File(folder, name), label) for name, label in zip(images, classes, strict=True)]
        elif split != "test":
            found = []
            break
    if 1 < len({label for *_, label in found}) <= len(found) / 2:
        refuse_masks(survey, {image.folder for _, image, _ in found})
        for split, image, label in found:
            with builder.noting_faults(image, split):
                number = builder.label(label)
                builder[split].add_label(builder[split].add_image(builder.finder.claim(image), image), number)
        _, image, label = found[0]
        message = (
            f"has no label file, so its class is taken from its name, {quoted(label)}, as is every image's"
        )
        builder.report(Kind.CLASS_NAME, image.path, message)
        builder.report_unlabelled()
    return builder.build("classification", "names")


def _class_in(name: str) -> str:
    match = _NAME_AND_NUMBER.fullmatch(names.tidy(image_stem(name)))
    is_class = (
        match and not _CAMERA_NAMES.fullmatch(match[1]) and names.split_called(match[1]) in (None, "train")
    )
    return match[1] if match and is_class else ""

"""Telling segmentation masks from photos, so that neither they nor their folder become a class."""

import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np

from gridsight.core.arrays import Pixels
from gridsight.core.errors import GridsightError, UnreadableImage
from gridsight.core.images import decode
from gridsight.data import names
from gridsight.data.listing import image_stem
from gridsight.data.survey import Survey

_ONLY_MASKS = re.compile(r"ground.?truths?|gt(fine|coarse)|segmentation(class|object)|trimaps", re.IGNORECASE)
_MAYBE_MASKS = re.compile(
    r"[-_. ]?(?<![a-z])(masks?|segm?|segmentations?|gt|labels?|annotations?)(?![a-z])", re.IGNORECASE
)
"""These are also classes, of faces with and without a mask, say, or of cars."""
_FEW_FOLDERS = 4
_MOST_GREYS = 32
_MOST_SUSPECTS = 10


def refuse_masks(survey: Survey, folders: Collection[Path]) -> None:
    suspects = filter(None, (_suspect_in(folder, survey) for folder in sorted(folders)))
    # A few folders may also be photos and their masks under any names.
    unnamed = (
        [folder / survey.listing[folder].images[0] for folder in folders]
        if len(folders) <= _FEW_FOLDERS
        else []
    )
    for path in [*islice(suspects, _MOST_SUSPECTS), *unnamed]:
        if _is_mask(path, folders, survey):
            raise GridsightError(
                f"{path}: is a segmentation mask, and masks are not read. To detect, export the shapes as "
                "COCO, VOC or YOLO; to classify by folder, move the masks out of the dataset"
            )


def _suspect_in(folder: Path, survey: Survey) -> Path | None:
    """An image with a word such as `mask` in its path."""
    images, parts = survey.listing[folder].images, folder.relative_to(survey.root).parts
    if any(_ONLY_MASKS.fullmatch(part) or _MAYBE_MASKS.search(part) for part in parts):
        return folder / images[0]
    return next((folder / name for name in images[:4] + images[-4:] if _MAYBE_MASKS.search(name)), None)


def _is_mask(path: Path, folders: Collection[Path], survey: Survey) -> bool:
    """By its folder's place beside `images`, or by a photo of the same name."""
    for folder in path.parents[: len(path.relative_to(survey.root).parts) - 1]:
        beside = survey.listing[folder.parent].folders
        is_beside_images = any(names.named_like(name, names.IMAGE_FOLDERS) for name in beside)
        if _ONLY_MASKS.fullmatch(folder.name) or (is_beside_images and _MAYBE_MASKS.search(folder.name)):
            return True
    stems = {image_stem(path.name), _MAYBE_MASKS.sub("", image_stem(path.name))}
    twins = (
        one / name
        for one in folders
        for stem in sorted(stems)
        for name in survey.listing[one].with_stem(stem)
    )
    if not (photo := next((twin for twin in twins if twin != path), None)):
        return False
    try:
        mask, image = (np.asarray(decode(one).image.convert("L")) for one in (path, photo))
    except UnreadableImage:
        return False
    is_named = _MAYBE_MASKS.search(str(path.relative_to(survey.root)))
    is_drawn = is_named or 1 < len(np.unique(mask)) <= _MOST_GREYS
    return bool(is_drawn and mask.shape == image.shape and _is_flat(mask) and not _is_flat(image))


def _is_flat(pixels: Pixels) -> bool:
    """Whether nearly every pixel equals its neighbour, as no photo's do."""
    return bool((pixels[:, 1:] == pixels[:, :-1]).sum() > 0.85 * pixels.size)

"""Whether a detector's crops may be mirrored: not if two classes differ by which way they face."""

import numpy as np
import torch
from PIL import ImageFilter

from gridsight.core.arrays import Floats, Indices
from gridsight.core.images import decode
from gridsight.core.threads import map_ahead
from gridsight.data import Split
from gridsight.training.augment import resized_crop
from gridsight.training.probes import explained_variance

_BOXES, _FEWEST_PER_CLASS, _MOST_CLASSES = 120, 8, 100
"""Of the sample. It takes the commonest classes."""
_TELLING_SHARE = 0.15
"""Of a class label's variance, explained by what mirroring changes. Ordinary classes have about none."""
_DECODED_SIDE, _THUMBNAIL_SIDE = 512, 16


def may_mirror(split: Split, seed: int) -> bool:
    """Judged on thumbnails of some boxes, since a pretrained network has learned to overlook mirroring."""
    rows = _sample(split, seed)
    classes, labels = np.unique(split.labels[rows], return_inverse=True)
    if len(classes) < 2:
        return True
    owners = split.owners()

    def thumbnail(row: int) -> Floats:
        """(2, side, side) brightness, and edges, which are alike for light on dark and dark on light."""
        decoded = decode(split.paths[int(owners[row])], short_side=_DECODED_SIDE)
        grey = resized_crop(decoded, tuple(split.boxes[row]), (_THUMBNAIL_SIDE,) * 2).convert("L")
        brightness = np.asarray(grey.filter(ImageFilter.SMOOTH), np.float32)
        planes = np.stack((brightness, np.hypot(*np.gradient(brightness))))
        return planes / (planes.std(axis=(1, 2), keepdims=True) + 1)

    thumbnails = torch.from_numpy(np.stack(list(map_ahead(thumbnail, rows.tolist()))))
    present = torch.from_numpy(labels[:, None] == np.arange(len(classes)))
    explained = explained_variance((thumbnails - thumbnails.flip(-1)).flatten(1), present)
    # Mirror images come in pairs. One class alone may face one way, and be confused with none.
    return int((explained > _TELLING_SHARE).sum()) < 2


def _sample(split: Split, seed: int) -> Indices:
    """Rows of boxes, as many of each class."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(~split.ignored))
    counts = np.bincount(split.labels[rows])
    classes = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_CLASSES)]
    each = max(_FEWEST_PER_CLASS, _BOXES // len(classes))
    return np.concatenate([rows[split.labels[rows] == label][:each] for label in classes])

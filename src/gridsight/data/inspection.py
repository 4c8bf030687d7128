"""Opening a dataset's images: are they readable, how large are they, and which are the same?"""

import hashlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Flags, Indices
from gridsight.core.errors import UnreadableImage
from gridsight.core.images import decode_file, read_header
from gridsight.core.progress import Progress, no_progress
from gridsight.core.threads import map_ahead
from gridsight.data.boxes import fit_boxes
from gridsight.data.dataset import Dataset, Split
from gridsight.data.fingerprints import THUMBNAIL, Thumbnails, thumbnail_of
from gridsight.data.problems import Kind, Problem

_THUMBNAIL_SIDE = 32
"""A JPEG is compared at its smallest scale with this short side: enough to tell images apart."""
_IMAGES_PER_JOB = 16
_TRIAL_IMAGES = 32

type _Facts = tuple[tuple[int, ...], bytes]
"""Width, height, orientation, digest and whether the image is deep; and its thumbnail."""


@dataclass(frozen=True, eq=False)
class Inspection:
    """What opening the images of one split showed."""

    readable: Flags
    digests: NDArray[np.int64]
    """(images,) equal for images with the same pixels; zeros if only headers were read."""
    deep: Flags
    """(images,) those with more than 8 bits a sample."""
    thumbnails: Thumbnails
    """(images,), or none if only headers were read."""


def inspect(
    dataset: Dataset, *, decoding: bool, progress: Progress = no_progress
) -> tuple[Dataset, dict[str, Inspection]]:
    """Open every image, and fit the boxes that the label files gave to what was found.

    Headers are enough for that. `decoding` also finds truncated files and copies. An unreadable image
    stays in its split, with a problem noted.
    """
    splits, inspections, problems = {}, {}, list(dataset.problems)
    for name, split in dataset.splits.items():
        facts, thumbnails, found = _look_at(name, split, decoding, progress)
        sizes, orientations, digests = facts[:, :2], facts[:, 2], facts[:, 3]
        if dataset.task == "detection":
            split, repairs = fit_boxes(split, sizes, orientations)
            found += repairs
        splits[name] = split
        inspections[name] = Inspection(orientations > 0, digests, facts[:, 4] > 0, thumbnails)
        problems += [problem._replace(split=name) for problem in found]
    return replace(dataset, splits=splits, problems=tuple(problems)), inspections


def seconds_per_image(split: Split) -> float:
    """What `inspect` takes to decode an image of `split`, judged from a few spread over it."""
    jobs = [[split.paths[index]] for index in range(0, len(split), max(1, len(split) // _TRIAL_IMAGES))]
    # The first image also loads its decoder, which takes as long as many small images.
    _facts_of(jobs[0], decoding=True)
    started = time.perf_counter()
    list(map_ahead(partial(_facts_of, decoding=True), jobs))
    return (time.perf_counter() - started) / len(jobs)


def _look_at(
    name: str, split: Split, decoding: bool, progress: Progress
) -> tuple[Indices, Thumbnails, list[Problem]]:
    """(images, 5) facts and (images,) thumbnails; zeros for an unreadable image."""
    facts, problems = np.zeros((len(split), 5), np.int64), []
    thumbnails = np.zeros(len(split) * decoding, THUMBNAIL)
    jobs = batched(split.paths, _IMAGES_PER_JOB, strict=False)
    # Reading a header is all Python, so threads would only queue for the interpreter.
    done = (map_ahead if decoding else map)(partial(_facts_of, decoding=decoding), jobs)
    for index, outcome in enumerate(outcome for job in done for outcome in job):
        progress((index + 1) / len(split), name)
        if isinstance(outcome, str):
            problems.append(_unreadable(split, index, outcome))
        else:
            facts[index] = outcome[0]
            thumbnails[index : index + 1] = np.frombuffer(outcome[1], THUMBNAIL)
    return facts, thumbnails, problems


def _facts_of(paths: Iterable[Path], decoding: bool) -> list[_Facts | str]:
    """For each image its facts, or why it cannot be read."""
    outcomes: list[_Facts | str] = []
    for path in paths:
        try:
            if decoding:
                image, header = decode_file(path, short_side=_THUMBNAIL_SIDE)
                pixels = hashlib.sha256(repr(header.size).encode())
                pixels.update(image.tobytes())
                digest = int.from_bytes(pixels.digest()[:8], signed=True)
                thumbnail = thumbnail_of(image, header.size)
            else:
                header, digest, thumbnail = read_header(path), 0, b""
            outcomes.append(((*header.size, header.orientation, digest, header.deep), thumbnail))
        except UnreadableImage as error:
            outcomes.append(str(error).removeprefix(f"{path}: "))
    return outcomes


def _unreadable(split: Split, index: int, reason: str) -> Problem:
    path, origin = split.paths[index], split.origins[index]
    if os.path.lexists(path) or origin == path:
        return Problem(Kind.UNREADABLE, path, reason)
    lines = split.lines[split.offsets[index] : split.offsets[index + 1]]
    return Problem(
        Kind.UNREADABLE, origin, f"its image {path} is missing", int(lines[0]) if len(lines) else 0
    )

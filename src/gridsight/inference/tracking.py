"""Ids that follow objects from frame to frame, by the `trackers` package's ByteTrack."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.core.errors import GridsightError
from gridsight.core.results import NO_TRACK, Detections, Result
from gridsight.core.video import Frame

try:
    import supervision
    from trackers import ByteTrackTracker
except ImportError as error:
    raise GridsightError(f"tracking needs an extra ({error}): pip install 'gridsight[track]'") from error

WEAK_SHARE = 0.5
"""A detection with this share of its class's threshold keeps a track alive, but cannot start one."""

_IMAGES_PER_SECOND = 30


def tracked(results: Iterable[Result], thresholds: Floats) -> Iterator[Result]:
    """The detections that reach their class's threshold, with ids that are unique across all videos.

    Each video starts afresh. Still images in a row are taken for the frames of one video.
    """
    tracker, previous, first_id, next_id = None, None, 1, 1
    for result in results:
        if not isinstance(result, Detections):
            yield result
            continue
        frame = result.source if isinstance(result.source, Frame) else None
        if tracker is None or not (frame.follows(previous) if frame else previous is None):
            # The rate sets for how many frames a lost track is kept, which is one second's.
            tracker = ByteTrackTracker(frame_rate=1 / frame.interval if frame else _IMAGES_PER_SECOND)
            first_id = next_id
        previous = frame
        strong = result.scores >= thresholds[result.indices]
        ids = _update(tracker, result.boxes, strong)
        tracks = np.where(ids < 0, NO_TRACK, ids + first_id)
        next_id = max(next_id, int(tracks.max(initial=0)) + 1)
        yield replace(result, tracks=tracks)[strong]


def _update(tracker: ByteTrackTracker, boxes: Floats, strong: Flags) -> Indices:
    """(N,) the tracker's ids, from 0, and -1 for none."""
    # ByteTrack only compares scores with its own fixed thresholds, while a model has one for each class.
    rows = np.arange(len(boxes))
    matched = tracker.update(supervision.Detections(boxes, confidence=strong.astype(float), class_id=rows))
    ids = np.full(len(boxes), -1, np.int64)
    ids[matched.class_id] = matched.tracker_id  # It reorders the rows, and does not use `class_id` itself.
    return ids

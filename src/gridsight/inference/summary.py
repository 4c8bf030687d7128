"""Many results taken together: as the rows of a table, and as totals for each class."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from gridsight.core.results import NO_TRACK, Classification, Detections, Failure, Record, Result


def records(results: Result | Iterable[Result]) -> list[Record]:
    """Flat rows for `pandas.DataFrame`: one for each object or predicted class, and at least one an image."""
    several = [results] if isinstance(results, Classification | Detections | Failure) else results
    return [record for result in several for record in result.to_records()]


class Totals:
    """How many images or objects there are of each class. A tracked object counts once."""

    def __init__(self, results: Iterable[Result] = ()) -> None:
        self.images = self.frames = self.failures = 0
        self._untracked: Counter[str] = Counter()
        self._labels_by_track: dict[int, Counter[str]] = defaultdict(Counter)
        for result in results:
            self.add(result)

    def add(self, result: Result) -> None:
        if isinstance(result, Failure):
            self.failures += 1
            return
        self.images += result.frame is None
        self.frames += result.frame is not None
        if isinstance(result, Classification):
            self._untracked.update(result.predicted.labels.tolist())
        elif result.tracks is None:
            self._untracked.update(result.labels.tolist())
        else:
            for track, label in zip(result.tracks.tolist(), result.labels.tolist(), strict=True):
                if track != NO_TRACK:
                    self._labels_by_track[track][label] += 1

    @property
    def counts(self) -> dict[str, int]:
        """The commonest class first. A track is of the class that it had in most frames."""
        tracked = Counter(labels.most_common(1)[0][0] for labels in self._labels_by_track.values())
        return dict((self._untracked + tracked).most_common())

    def __repr__(self) -> str:
        return f"<gridsight.Totals {self.counts}>"

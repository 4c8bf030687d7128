"""A million paths in a few arrays.

A list of `Path`s takes ten times the memory, and each forked loader worker would copy it page by page
as it touches the reference counts.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Indices


class File(NamedTuple):
    """A path in two parts, which is far cheaper to make than a `Path` when the folder is shared."""

    folder: Path
    name: str

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path.parent, path.name)

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def suffix(self) -> str:
        """In lower case."""
        return self.name[self.name.rfind(".") :].lower()


@dataclass(frozen=True, eq=False)
class PathColumn:
    folders: tuple[Path, ...]
    names: bytes
    spans: NDArray[np.uint32]
    """(N, 3) each path's position in `folders`, and where its name starts and ends in `names`."""

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> Path:
        folder, start, end = self.spans[index].tolist()
        return self.folders[folder] / self.names[start:end].decode(errors="surrogatepass")

    def __iter__(self) -> Iterator[Path]:
        return map(self.__getitem__, range(len(self)))

    def folder_positions(self) -> NDArray[np.uint32]:
        """(N,) each path's position in `folders`."""
        return self.spans[:, 0]

    def firsts(self) -> Indices:
        """(N,) where each path first occurs. Paths are compared by hash, which needs no object for each."""
        folders, names = list(map(str, self.folders)), self.names
        rows = (row for at in range(0, len(self), 4096) for row in self.spans[at : at + 4096].tolist())
        hashes = np.fromiter(
            (hash((folders[at], names[start:end])) for at, start, end in rows), np.int64, len(self)
        )
        _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        return firsts[inverse]

    def subset(self, indices: Indices) -> Self:
        return replace(self, spans=self.spans[indices])

    def joined(self, other: Self) -> Self:
        shift = np.array([len(self.folders), len(self.names), len(self.names)], np.uint32)
        spans = np.concatenate([self.spans, other.spans + shift])
        return replace(
            self, folders=self.folders + other.folders, names=self.names + other.names, spans=spans
        )


class PathColumnBuilder:
    def __init__(self) -> None:
        self._folders: dict[Path, int] = {}
        self._names = bytearray()
        self._spans = array("I")
        self._last: File | None = None

    def append(self, file: File) -> None:
        if file is self._last:  # one label file usually describes many images
            self._spans.extend(self._spans[-3:])
            return
        start, self._last = len(self._names), file
        self._names += file.name.encode(errors="surrogatepass")  # a name on disk need not be valid text
        self._spans.extend(
            (self._folders.setdefault(file.folder, len(self._folders)), start, len(self._names))
        )

    def build(self) -> PathColumn:
        spans = np.frombuffer(self._spans, np.uint32).reshape(-1, 3)
        return PathColumn(tuple(self._folders), bytes(self._names), spans)

"""The hashes by which a model knows the images that it has learned from.

An image's hash is 40 bits of a scrambled perceptual hash, which a resized or recompressed copy shares. Where
that could confuse two images, because they are plain or many look alike, it is of the exact pixels instead.
"""

import base64
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.core.errors import GridsightError
from gridsight.data.fingerprints import Thumbnails, batches, is_mostly_plain, low_frequencies, scrambled

type Hashes = NDArray[np.uint64]

_BYTES = 5
_MOST_HASHES = 50_000_000
_MOST_LOOKALIKES = 8
_LEAST_AMPLITUDE = 0.25
"""In grey levels. Below this, compression decides the signs."""
_DOUBTFUL_BITS = 5
"""A copy may differ in the signs of its weakest frequencies, so a look-up tries each combination of them."""
_BITS = np.uint64(1) << np.arange(63, dtype=np.uint64)
_COMBINATIONS = (np.arange(2**_DOUBTFUL_BITS) >> np.arange(_DOUBTFUL_BITS)[:, None] & 1).astype(np.uint64)


def image_hashes(digests: Indices, thumbnails: Thumbnails, lookalikes: Indices) -> Hashes:
    """(N,) `lookalikes` is the size of each image's group of near-duplicates."""
    hashes = _shortened(digests)
    for rows in batches(len(digests)):
        amplitudes = low_frequencies(thumbnails[rows])
        detailed = np.median(np.abs(amplitudes), axis=1) >= _LEAST_AMPLITUDE
        distinctive = detailed & ~is_mostly_plain(thumbnails[rows]) & (lookalikes[rows] <= _MOST_LOOKALIKES)
        hashes[rows] = np.where(distinctive, _shortened(_signs(amplitudes)), hashes[rows])
    return hashes


def look_up(digests: Indices, thumbnails: Thumbnails, known: Hashes) -> tuple[Flags, Hashes]:
    """(N,) which images are copies of those with the `known` hashes, and the hashes that they matched."""
    found, matched, known = np.zeros(len(digests), bool), [known[:0]], np.sort(known)
    for rows in batches(len(digests) if len(known) else 0):
        amplitudes = low_frequencies(thumbnails[rows])
        flips = _BITS[np.argsort(np.abs(amplitudes), axis=1)[:, :_DOUBTFUL_BITS]] @ _COMBINATIONS
        probes = np.column_stack([_shortened(digests[rows]), _shortened(_signs(amplitudes)[:, None] ^ flips)])
        hits = known[np.searchsorted(known, probes).clip(max=len(known) - 1)] == probes
        found[rows] = hits.any(axis=1)
        matched.append(probes[hits])
    return found, np.concatenate(matched)


def encode_hashes(hashes: Hashes) -> str:
    """The gaps between the sorted hashes, a byte plane at a time, which leaves zlib runs of zeros."""
    gaps = np.diff(np.unique(hashes), prepend=np.uint64(0)).astype("<u8")
    return base64.b64encode(zlib.compress(gaps.view(np.uint8).reshape(-1, 8).T[:_BYTES].tobytes())).decode()


def decode_hashes(entries: Iterable[str]) -> Hashes:
    """All the hashes of a card's `provenance.seen`."""
    hashes, room = [np.zeros(0, np.uint64)], _MOST_HASHES
    for entry in entries:
        try:
            stream = zlib.decompressobj()
            planes = np.frombuffer(stream.decompress(base64.b64decode(entry), _BYTES * room + 1), np.uint8)
            gaps = np.pad(planes.reshape(_BYTES, -1).T, ((0, 0), (0, 8 - _BYTES)))
            if not stream.eof:
                raise ValueError("it ends early")
        except (ValueError, zlib.error) as error:
            raise GridsightError(
                "the model card's record of its training images is damaged; copy the model file again"
            ) from error
        hashes.append(np.ascontiguousarray(gaps).view("<u8").cumsum(dtype=np.uint64))
        room -= len(gaps)
    return np.concatenate(hashes)


def _signs(amplitudes: Floats) -> Hashes:
    return (amplitudes > 0).astype(np.uint64) @ _BITS


def _shortened(values: NDArray[np.integer[Any]]) -> Hashes:
    return scrambled(values) >> np.uint64(64 - 8 * _BYTES)

"""Finding near-duplicates, such as resized copies and neighbouring frames, in time close to linear.

Each round shares the images out among the leaves of a random projection tree. Within its leaf, an image takes
the nearest descriptor that it is not yet linked to, and the two thumbnails are compared.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridsight.core.arrays import Floats, Indices
from gridsight.core.progress import Progress, no_progress
from gridsight.core.threads import map_ahead
from gridsight.data.fingerprints import Thumbnails, batches, descriptors, similarity

NEAR = 0.7
"""The least similarity of near-duplicates. Unrelated photos rarely reach 0.6, and shifted ones pass 0.8."""
_FARTHEST_DESCRIPTOR = 110
_LEAF_IMAGES = 2048
_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Links between the distinct images of a set."""

    distinct: Indices
    """(images,) which distinct image each one is."""
    pairs: Indices
    """(2, links)"""
    similarities: Floats
    """(links,)"""

    def groups(self, least_similarity: float = NEAR) -> Indices:
        """(images,) equal for images that a chain of such links joins."""
        pairs = self.pairs[:, self.similarities >= least_similarity]
        return connected_components(len(self.distinct), pairs)[self.distinct]

    def group_sizes(self) -> Indices:
        """(images,) how many distinct images each one's group has."""
        components = connected_components(len(self.distinct), self.pairs)
        return np.bincount(components)[components[self.distinct]]


def find_duplicates(digests: Indices, thumbnails: Thumbnails, progress: Progress = no_progress) -> Duplicates:
    """The result depends on the pixels alone, and not on the images' names or order."""
    _, firsts, distinct = np.unique(digests, return_index=True, return_inverse=True)
    count, random = len(firsts), np.random.default_rng(0)
    vectors = np.concatenate([descriptors(thumbnails[firsts[rows]]) for rows in batches(count)])
    pairs, similarities = np.zeros((2, 0), np.int64), np.zeros(0, np.float32)
    tried = np.tile(np.arange(count), (_ROUNDS, 1))
    for done in range(_ROUNDS):
        progress(done / _ROUNDS, "near-duplicates")
        nearest = partial(_nearest, vectors, connected_components(count, pairs), tried[:done])
        for leaf, neighbours in map_ahead(nearest, _leaves(vectors, np.arange(count), random)):
            tried[done, leaf] = neighbours
        asking = np.flatnonzero(tried[done] != np.arange(count))
        candidates = np.unique(np.sort([asking, tried[done, asking]], axis=0), axis=1)
        parts = (thumbnails[firsts[candidates[:, rows]]] for rows in batches(candidates.shape[1]))
        found = np.concatenate([similarities[:0], *map_ahead(lambda part: similarity(*part), parts)])
        pairs = np.hstack([pairs, candidates[:, found >= NEAR]])
        similarities = np.append(similarities, found[found >= NEAR])
    return Duplicates(distinct, pairs, similarities)


def connected_components(count: int, pairs: Indices) -> Indices:
    """(count,) the lowest node that each node is joined to by (2, N) `pairs`."""
    roots = np.arange(count)
    while (pairs := pairs[:, roots[pairs[0]] != roots[pairs[1]]]).size:
        ends = roots[pairs]
        np.minimum.at(roots, ends.max(axis=0), ends.min(axis=0))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots


def _leaves(vectors: Floats, members: Indices, random: np.random.Generator) -> Iterator[Indices]:
    if len(members) <= _LEAF_IMAGES:
        yield members
        return
    # The line through two members follows the directions in which the data varies most.
    one, other = vectors[random.choice(members, 2, replace=False)]
    order = np.argsort(vectors[members] @ (one - other), kind="stable")
    for half in np.array_split(members[order], 2):
        yield from _leaves(vectors, np.sort(half), random)


def _nearest(vectors: Floats, components: Indices, tried: Indices, leaf: Indices) -> tuple[Indices, Indices]:
    """The sorted `leaf`, and each member's nearest new candidate in it, or itself if none is close."""
    centred = vectors[leaf] - vectors[leaf].mean(axis=0)
    norms, rows = (centred**2).sum(axis=1), np.arange(len(leaf))
    distances = centred @ (-2 * centred.T)
    distances += norms
    distances[components[leaf, None] == components[leaf]] = np.inf
    for earlier in tried[:, leaf]:
        columns = np.searchsorted(leaf, earlier).clip(max=len(leaf) - 1)
        here = leaf[columns] == earlier
        distances[rows[here], columns[here]] = distances[columns[here], rows[here]] = np.inf
    best = distances.argmin(axis=1)
    return leaf, np.where(distances[rows, best] + norms <= _FARTHEST_DESCRIPTOR**2, leaf[best], leaf)

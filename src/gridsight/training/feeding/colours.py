"""The colours of the training images, which the papers normalise by and shift along."""

from contextlib import closing
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridsight.core.card import Normalisation
from gridsight.core.images import decode
from gridsight.core.threads import map_ahead
from gridsight.data import Split
from gridsight.training.recipes.settings import NormalisationRule

_ENOUGH_PIXELS = 52_000_000
"""All of CIFAR's, or some hundreds of photos."""
_SHORT_SIDE = 256
_LEAST_DEVIATION = 1 / 255


class Colours:
    """Statistics of RGB values from 0 to 1, measured when first asked for."""

    def __init__(self, split: Split) -> None:
        self._split = split

    def normalisation(self, rule: NormalisationRule) -> Normalisation:
        if rule == "imagenet":
            return Normalisation()
        if rule == "unit":
            return Normalisation((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
        mean, covariance = self._moments
        # With the mean alone removed, values keep their range of 255.
        deviations = np.sqrt(covariance.diagonal().clip(0)) * (rule == "standardise")
        return Normalisation(tuple(mean.tolist()), tuple(deviations.clip(_LEAST_DEVIATION).tolist()))

    def lighting_axes(self) -> NDArray[np.float64]:
        """(3, 3) the principal components as columns, each times its eigenvalue."""
        values, vectors = np.linalg.eigh(self._moments[1])
        return vectors * values

    @cached_property
    def _moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The (3,) mean and the (3, 3) covariance."""
        total = np.zeros((4, 4))
        order = np.random.default_rng(0).permutation(len(self._split))
        with closing(map_ahead(self._products, order.tolist())) as each:
            for products in each:
                total += products
                if total[3, 3] >= _ENOUGH_PIXELS:
                    break
        mean = total[3, :3] / total[3, 3]
        return mean / 255, (total[:3, :3] / total[3, 3] - np.outer(mean, mean)) / 255**2

    def _products(self, index: int) -> NDArray[np.float64]:
        """(4, 4) sums over an image's pixels of (R, G, B, 1) times itself."""
        image = decode(self._split.paths[index], short_side=_SHORT_SIDE).image
        stride = max(1, min(image.size) // _SHORT_SIDE)
        rows = np.asarray(image.convert("RGBA"))[::stride, ::stride].reshape(-1, 4).astype(np.float64)
        rows[:, 3] = 1
        return rows.T @ rows

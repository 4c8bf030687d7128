"""Progressive resizing: early steps see smaller images, and so cost less."""

from torch import Tensor
from torch.nn import functional as F

_GROWN_BY = 0.8
"""The fraction of a run at which the side would reach its full length, were it not rounded."""
_STRIDE = 32
_SMALLEST_SIDE = 96


def shrunk(squares: Tensor, first_share: float, done: float) -> Tensor:
    """(N, 3, S, S) at the side for the fraction `done` of a run that began at `first_share` of S."""
    full = squares.shape[-1]
    missing = full * (1 - first_share) * max(0, 1 - done / _GROWN_BY)
    side = max(full - _STRIDE * round(missing / _STRIDE), _SMALLEST_SIDE)
    return squares if side >= full else F.interpolate(squares, side, mode="bilinear", antialias=True)

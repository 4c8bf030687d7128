"""Names for the NumPy arrays that pass between packages."""

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]
type Floats = NDArray[np.float32]
type Indices = NDArray[np.int64]
type Flags = NDArray[np.bool_]

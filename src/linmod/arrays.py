"""Names for the kinds of NumPy array that the layers hand to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

EPS = 2.0**-52

SHORT = 1024  # rows, up to which it is quicker to copy columns into one array than to visit each

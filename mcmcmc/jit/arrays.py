"""Annotations for C-contiguous arrays, which tell both mypy and numba the element type and the dimensions."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Floats = Annotated[NDArray[np.float64], 1]
Floats2 = Annotated[NDArray[np.float64], 2]
Floats3 = Annotated[NDArray[np.float64], 3]
Floats4 = Annotated[NDArray[np.float64], 4]
Singles2 = Annotated[NDArray[np.float32], 2]
Singles3 = Annotated[NDArray[np.float32], 3]
Indices = Annotated[NDArray[np.int32], 1]
Indices2 = Annotated[NDArray[np.int32], 2]
Integers = Annotated[NDArray[np.int64], 1]
Integers2 = Annotated[NDArray[np.int64], 2]
Words = Annotated[NDArray[np.uint64], 1]
Words2 = Annotated[NDArray[np.uint64], 2]
Bytes = Annotated[NDArray[np.uint8], 1]
Bytes2 = Annotated[NDArray[np.uint8], 2]
Flags = Annotated[NDArray[np.bool_], 1]

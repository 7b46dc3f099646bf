"""Complex arrays as the IR holds them: real, with a last axis of 2. NumPy stores them so too."""

import numpy as np

from numtape.ir import Array


def pairs_view(data: Array) -> Array:
    """A complex array's memory as a real array, with a last axis of 2."""
    return data[..., None].view(data.real.dtype)


def complex_view(pairs: Array) -> Array:
    """The inverse of `pairs_view`. It is a copy if the two parts are not neighbours in memory."""
    if pairs.strides[-1] != pairs.itemsize:
        pairs = np.array(pairs, order="C")
    return pairs.view(np.result_type(pairs.dtype, 1j).newbyteorder(pairs.dtype.byteorder))[..., 0]

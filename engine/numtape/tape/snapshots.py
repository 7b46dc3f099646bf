"""Private copies of the user's plain arrays, so that a later change to one cannot reach a gradient."""

import weakref

import numpy as np

from numtape.ir import Array
from numtape.runtime.devices import DeviceArray

_SHARED_FROM_BYTES = 4096
_copies: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """A copy that nothing may write. A loop that uses one large array at every step gets one copy."""
    if isinstance(array, DeviceArray) or array.nbytes < _SHARED_FROM_BYTES:
        return array.copy()
    key = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
    copy, bits = _copies.get(key), f"u{array.itemsize}"
    if copy is None or not np.array_equal(copy.view(bits), array.view(bits)):
        copy = _copies[key] = array.copy("K")
    return copy

"""The reference for `vmap`: a Python loop."""

import numpy as np

from numtape.tracing.containers import flatten


def looped(f, in_axes=0):
    """`vmap(f, in_axes)` for flat arguments, and axes that are 0 or None."""

    def each(*args):
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        size = next(len(x) for x, axis in zip(args, axes, strict=True) if axis == 0)
        lanes = [
            flatten(f(*[_copy(x if axis is None else x[lane]) for x, axis in zip(args, axes, strict=True)]))
            for lane in range(size)
        ]
        return lanes[0][1].build([np.stack(column) for column in zip(*(x for x, _ in lanes), strict=True)])

    return each


def _copy(x):
    return x.copy() if hasattr(x, "copy") else x

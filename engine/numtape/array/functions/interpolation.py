"""Functions given by a table."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array, scalar_if_0d
from numtape.array.functions.guards import checked
from numtape.errors import message
from numtape_kernels.scalar import FLOAT64


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = (as_array(values).astype(FLOAT64, casting="safe", copy=False) for values in (x, xp, fp))
    if xp.ndim != 1 or fp.shape != xp.shape or not xp.size:
        raise ValueError(message("xp and fp must be one-dimensional, of the same length, and not empty"))
    if period is not None:
        period, left, right = abs(checked(period, period != 0, "period must be a non-zero value")), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp, fp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period]), np.concatenate([fp[-1:], fp, fp[:1]])
    with np.errstate(all="ignore"):  # what overflows outside the table is discarded
        inside = _on_segments(x, xp, fp) if len(xp) > 1 else fp[0]
    result = np.where(x < xp[0], fp[0] if left is None else as_tensor(left), inside)
    result = np.where(x > xp[-1], fp[-1] if right is None else as_tensor(right), result)
    return scalar_if_0d(result)


def _on_segments(x: Any, xp: Any, fp: Any) -> Any:
    """A knot takes the slope on its right, and the last one that on its left."""
    start = np.searchsorted(xp[1:-1], x, "right")
    x0, x1, y0, y1 = xp[start], xp[start + 1], fp[start], fp[start + 1]
    slope = (y1 - y0) / (x1 - x0)
    from_start, from_end = slope * (x - x0) + y0, slope * (x - x1) + y1
    # The rest is NumPy's care for tables with infinities, NaNs or repeated knots.
    y = np.where((x == x1) | (np.isnan(from_start) & (x != x0)), from_end, from_start)
    level = np.where(x == x1, y1, y0)
    return np.where(np.isnan(y) & ((x == x0) | (x == x1) | ((y0 == y1) & ~np.isnan(x))), level, y)

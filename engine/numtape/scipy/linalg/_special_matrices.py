"""Matrices with a pattern."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.scipy.linalg._arguments import for_tensors


@for_tensors
def block_diag(*arrs: Any) -> Any:
    blocks = [np.atleast_2d(as_tensor(block)) for block in arrs]
    batch = np.broadcast_shapes(*(block.shape[:-2] for block in blocks))
    rows, columns = (np.cumsum([0, *(block.shape[axis] for block in blocks)]).tolist() for axis in (-2, -1))
    dtype = np.result_type(*(block.dtype for block in blocks))
    whole = np.zeros_like(blocks[0], dtype, "C", shape=(*batch, rows[-1], columns[-1]))
    for i, block in enumerate(blocks):
        whole[..., rows[i] : rows[i + 1], columns[i] : columns[i + 1]] = block
    return whole


@for_tensors
def toeplitz(c: Any, r: Any = None) -> Any:
    column = np.atleast_1d(as_tensor(c))
    row = np.atleast_1d(as_tensor(r)) if r is not None else np.conj(column) if column.dtype.kind == "c" else column
    batch = np.broadcast_shapes(column.shape[:-1], row.shape[:-1])
    # From the bottom left corner to the top right one.
    edge = np.concatenate([np.broadcast_to(x, batch + x.shape[-1:]) for x in (column[..., ::-1], row[..., 1:])], -1)
    return edge[..., np.arange(column.shape[-1])[::-1, None] + np.arange(row.shape[-1])]

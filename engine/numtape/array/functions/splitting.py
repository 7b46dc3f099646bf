"""Functions that split an array into views."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.common import along, known
from numtape.array.tensor import Tensor
from numtape.errors import message


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ary, cuts = as_tensor(ary), known(indices_or_sections, "the positions of a split")
    axis = normalize_axis_index(axis, ary.ndim)
    if np.ndim(cuts):
        bounds = [0, *map(operator.index, cuts), ary.shape[axis]]
    elif (count := int(cuts)) > 0:
        each, extra = divmod(ary.shape[axis], count)
        bounds = [k * each + min(k, extra) for k in range(count + 1)]
    else:
        raise ValueError(message("number sections must be larger than 0."))
    return [along(ary, axis, slice(start, stop)) for start, stop in itertools.pairwise(bounds)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    cuts = known(indices_or_sections, "the positions of a split")
    if not np.ndim(cuts) and np.shape(ary)[axis] % int(cuts):
        raise ValueError(message("array split does not result in an equal division"))
    return array_split(ary, cuts, axis)


def _require_dimensions(ary: Any, least: int, name: str) -> None:
    if np.ndim(ary) < least:
        raise ValueError(message(f"{name} only works on arrays of {least} or more dimensions"))


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    _require_dimensions(ary, 1, "hsplit")
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    _require_dimensions(ary, 2, "vsplit")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    _require_dimensions(ary, 3, "dsplit")
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    _require_dimensions(x, 1, "unstack")
    x = as_tensor(x)
    return tuple(np.moveaxis(x, axis, 0))

"""Compares the ranks' arrays by name."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.distributed.channel import grouped
from numtape.errors import ReplicaMismatchError, message
from numtape.ir import Array
from numtape.nn.state import outline

_MOST_LISTED = 50


def on_host(value: Any) -> Array:
    return np.asarray(value.numpy() if isinstance(value, Tensor) else value, order="C")


def fingerprint(value: Any) -> str:
    return f"{outline(value)} with hash {hashlib.sha256(on_host(value)).hexdigest()[:16]}"


def check_equal(by_rank: Sequence[Mapping[str, str]], what: str, remedy: str) -> None:
    """Each rank has described its entries. Every rank that calls this with the descriptions raises alike."""
    if all(entries == by_rank[0] for entries in by_rank):
        return
    lines = []
    for name in sorted({name for entries in by_rank for name in entries}):
        groups = grouped(entries.get(name, "missing") for entries in by_rank)
        if len(groups) > 1:
            lines.append(f"\n  {name}: " + "; ".join(f"{found} on {ranks}" for found, ranks in groups.items()))
    rest = f"\n  and {len(lines) - _MOST_LISTED} more" * (len(lines) > _MOST_LISTED)
    raise ReplicaMismatchError(message(f"the ranks differ in {what}:{''.join(lines[:_MOST_LISTED])}{rest}", remedy))

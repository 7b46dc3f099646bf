"""Lists, dicts and dataclasses that may be one object, as far as the trace can tell.

A traced loop or branch hands on a new container with the chosen contents, where Python would hand on one of the
old ones. Only a change to one of them could show the difference, so that is refused while another is within reach.
"""

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from numtape.array.labels import is_container_class
from numtape.array.subclasses import attributes_in, is_subclass
from numtape.capture.state import state
from numtape.capture.trace_local import TraceLocal
from numtape.errors import needs_python, unsupported
from numtape.scipy.sparse.traced import TracedSparse
from numtape.tracing.containers import take_apart


class _Groups(TraceLocal):
    def __init__(self) -> None:
        #: By `id`, each list, dict or dataclass that may be another, with all those that it may be.
        self.by_member: dict[int, dict[int, Any]] = {}


groups = _Groups()


def containers_in(value: Any) -> list[Any]:
    """Those that can change, in an order that depends only on the structure."""
    if is_subclass(type(value)):
        return [attributes_in(value)]
    if (parts := take_apart(value)) is None:
        return [value] if _is_a_librarys(value) else []
    inner = [x for part in parts[1] for x in containers_in(part)]
    return inner if isinstance(value, tuple) else [value, *inner]


def _is_a_librarys(value: Any) -> bool:
    return is_container_class(value.__class__) or isinstance(value, TracedSparse)


def are_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def sources_of(value: object) -> list[Any]:
    """The containers that a body leaves. An empty list stands for one that it made, which must not outlive it."""
    assert state.attempt is not None
    fresh, found = state.attempt.fresh, containers_in(value)
    for position, container in enumerate(found):
        if id(container) in fresh:
            found[position] = fresh.setdefault(-id(container), [])
            _merge_groups(container, found[position])
    return found


def join(containers: Sequence[Any], *sources: Sequence[Any]) -> None:
    """Each of these containers may be the one at the same place in any of the sources."""
    for aliases in zip(containers, *filter(None, sources), strict=False):
        _merge_groups(*aliases)


def _merge_groups(*aliases: object) -> None:
    group = {key: x for alias in aliases for key, x in groups.by_member.get(id(alias), {id(alias): alias}).items()}
    groups.by_member |= dict.fromkeys(group, group)


def forget(keys: Iterable[int]) -> None:
    for key in keys:
        groups.by_member.pop(key, {}).pop(key, None)


def changing(container: Any) -> None:
    if (group := groups.by_member.get(id(container))) is None:
        return
    # The last is one that only a group refers to, and shows what the count is then.
    others = {key: x for key, x in group.items() if x is not container}
    unused: dict[int, Any] = {0: []}
    *counts, least = map(sys.getrefcount, (others | unused).values())
    if any(count > least + 1 for count in counts):  # `others` refers to them too
        raise (needs_python if _is_a_librarys(container) else unsupported)(
            f"a change to a {type(container).__name__} that may also go by another name, depending on a traced loop "
            "or branch",
            "Assign a copy of it there, or keep the values in an array.",
        )

"""Finds out whether a trace has read the row labels of its arguments.

If it has not, its program serves tables with any labels, such as the batches of a training loop.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from numtape.array.labels import is_table_class
from numtape.tracing.containers import Structure

#: What `_outline` puts in the signature, or what the watched index answers by itself.
_HARMLESS = frozenset(
    [
        *("__class__", "_typ", "dtype", "ndim", "nlevels", "_is_multi", "view", "is_", "equals", "identical"),
        *("_getitem_slice", "_validate_positional_slice", "_validate_indexer"),
    ]
)


def _with_indexes(structure: Structure, change: Callable[[Any, int], Any], seen: list[Any]) -> Structure:
    """`change` is given each index, and a number that identical indexes share."""
    if not structure.children:
        return structure
    if structure.kind is None or not is_table_class(structure.kind):
        return structure._replace(children=tuple([_with_indexes(child, change, seen) for child in structure.children]))
    labels: Any = structure.blueprint
    number = next((n for n, other in enumerate(seen) if labels.has_rows_of(other)), len(seen))
    if number == len(seen):
        seen.append(labels)
    return structure._replace(blueprint=replace(labels, index=change(labels.index, number)))


def _outline(index: Any, number: int) -> tuple[Any, ...]:
    return type(index), index.dtype, index.nlevels, len(index), number


def without_rows(structure: Structure) -> Structure:
    """For a signature. It tells which tables have the same row labels, but not what those are."""
    return _with_indexes(structure, _outline, []) if _has_tables(structure) else structure


def _has_tables(structure: Structure) -> bool:
    return (structure.kind is not None and is_table_class(structure.kind)) or any(map(_has_tables, structure.children))


class LabelWatch:
    def __init__(self, structure: Structure) -> None:
        self._is_read = False
        #: To build the arguments with. Any use of its indexes, except to pair identical ones, counts as a read.
        self.structure = _with_indexes(structure, self._watched, []) if _has_tables(structure) else structure

    def finish(self, result: Structure, *, is_stored: bool) -> bool:
        """Whether the labels were read, or may be in the result or in what the function stores."""
        was_read, self._is_read = self._is_read, True
        return was_read or (_has_tables(self.structure) and (is_stored or _has_tables(result)))

    def _watched(self, index: Any, number: Hashable) -> Any:
        watch, kind, length = self, type(index), len(index)

        def pairing(name: str) -> Callable[[Any, Any], Any]:
            def method(self: object, other: object) -> Any:
                if getattr(type(other), "_family", None) == (watch, number) and not watch._is_read:
                    return True
                watch._is_read = True
                return getattr(self, name)(other)

            return method

        class Watched(kind):  # type: ignore[misc,valid-type]
            _family = watch, number
            is_, equals, identical = map(pairing, ("is_", "equals", "identical"))

            def __getattribute__(self, name: str) -> Any:
                if watch._is_read or name not in _HARMLESS:
                    watch._is_read = True
                    object.__setattr__(self, "__class__", kind)
                return index.dtype if name == "dtype" and not watch._is_read else object.__getattribute__(self, name)

            def __len__(self) -> int:
                return self.__len__() if watch._is_read else length

            def view(self, cls: object = None) -> Any:
                return new() if cls is None else kind.view(self, cls)

            def _getitem_slice(self, rows: slice) -> Any:
                return watch._watched(index[rows], (number, range(length)[rows]))

        def new() -> Any:
            view = index.view()
            object.__setattr__(view, "__class__", Watched)
            return view

        return new()

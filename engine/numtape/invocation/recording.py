"""Runs a function once under a new differentiation. `grad`, `vjp` and `jvp` all start here."""

import operator
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from numtape.analysis.searches import searches_in
from numtape.array import DTYPES, Parameter, Scalar, Tensor, as_tensor, cell_of, storage_of
from numtape.array.lengths import dims_of, is_dynamic, with_lengths
from numtape.capture import call_captured, standing_in
from numtape.capture.searches import warn_of_searches
from numtape.errors import line_of, message, place_of, unsupported
from numtape.invocation.module_copies import CompositeCopies
from numtape.ir import Graph, Type
from numtape.ir.collector import FullCollectionsPostponed
from numtape.runtime.devices import OPENED
from numtape.tape import Cell, Differentiation, Recorded, duplicate, track
from numtape.tape.derivative import Tape
from numtape.tape.lengths import with_type
from numtape.tape.record import placed
from numtape.tracing.boundary import as_argument, device_among, handed_back, is_array, is_placed, overlaps, standing_for
from numtape.tracing.carries import Slot
from numtape.tracing.containers import Structure, flatten, parts_in
from numtape.tracing.signatures import input_names

_region = operator.attrgetter("op.region")


def is_differentiable(leaf: object) -> bool:
    if type(leaf) is np.ndarray and leaf.dtype in DTYPES:
        return bool(leaf.dtype.kind == "f")
    return is_array(leaf) and as_tensor(leaf).dtype.kind == "f"


class Recording:
    """The function gets copies of its array arguments, so the caller's never change."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        wanted: Container[int],
    ) -> None:
        self._function = function
        self._inputs: list[Recorded] = []
        self._copies: list[tuple[Any, Any]] = []
        self._given_tensors = False
        self._shared: list[Any] = []
        flat = [flatten(x) for x in (*args, *kwargs.values())]
        #: Where plain arrays and numbers go, if they are differentiated.
        self._device = device_among([leaf for leaves, _ in flat for leaf in leaves])
        #: The leaves and the structure of each differentiated argument, by position.
        self.arguments: dict[int, tuple[list[Any], Structure]] = {}
        with (
            Differentiation(name) as self._scope,
            FullCollectionsPostponed(self._scope),
            CompositeCopies(name) as self._modules,
        ):
            given = [*args, *kwargs.values()]
            args = [self._enter(x, *flat[n], n if n in wanted else None) for n, x in enumerate(args)]
            kwargs = {key: self._enter(x, *flat[n], None) for n, (key, x) in enumerate(kwargs.items(), len(args))}
            self._modules.begin()
            pairs: Iterable[tuple[Any, Any]] = self._copies
            if any(structure.kind for _, structure in flat):
                pairs = zip(parts_in(given), parts_in([*args, *kwargs.values()]), strict=True)
            with standing_in(pairs, checks_writes=True):
                self.result = call_captured(function, *args, **kwargs)
            self._check_aliasing(name)
            self.outputs, self.structure = flatten(self.result)
            #: The value of each output that is an array, while it is still tracked.
            self._cells = {id(x): _frozen(x) for x in self.outputs if is_array(x)}
            self._modules.check(self._cells.values())
        self._forget_history()

    def _forget_history(self) -> None:
        """A module's buffer would keep this tape alive, and through it those of all the calls before."""
        for storage in (storage_of(x) for x in self._shared if type(x) is Tensor):
            if storage.node is not None and storage.node.scopes == (self._scope,):
                storage.node = storage.elements = None

    def _enter(self, argument: object, leaves: list[Any], structure: Structure, position: int | None) -> Any:
        self._shared += structure.held()
        if position is not None:
            self.arguments[position] = leaves, structure
        copies = [self._copy(leaf, position is not None and is_differentiable(leaf)) for leaf in leaves]
        is_same = all(a is b for a, b in zip(leaves, copies, strict=True))
        return argument if is_same else self._modules.build(structure, leaves, copies, position is not None)

    def _copy(self, leaf: object, differentiate: bool) -> Any:
        is_tensor = is_placed(leaf)
        self._given_tensors |= is_tensor
        if differentiate or (is_tensor and not isinstance(leaf, Scalar)):
            original = as_argument(leaf)
            if differentiate and isinstance(leaf, Parameter):
                original = leaf.detach()  # this transform takes the place of `backward`
            cell = duplicate(cell_of(original), None if is_tensor else self._device)
            if differentiate:
                cell = track(cell, self._scope)
                assert cell.node is not None
                self._inputs.append(cell.node)
            copy: Any = standing_for(original, cell)
        elif isinstance(leaf, np.ndarray):
            copy = leaf.copy("K") if leaf.flags.writeable else leaf
        else:
            return leaf
        self._copies.append((leaf, copy))
        return copy

    def _check_aliasing(self, name: str) -> None:
        """Copies do not share memory, so a write would not reach the other argument as it does in NumPy."""
        originals = [original for original, _ in self._copies]
        if len(originals) < 2:
            return
        for original, copy in self._copies:
            if isinstance(copy, Tensor):
                is_refused = copy.version > 0 and overlaps(original, originals)
            else:
                is_refused = overlaps(original, originals) and copy.tobytes() != original.tobytes()
            if is_refused:
                raise unsupported(
                    f"a write, inside {name}, to an argument that shares memory with another",
                    "Pass a .copy() for one of them, or take the second view inside the function.",
                )

    def tape(self, outputs: Sequence[Any]) -> Tape:
        """The tape that leads to these leaves of the result."""
        cells = [self._cells[id(leaf)] for leaf in outputs]
        tape = Tape(self._scope, cells, self._inputs, self._names)
        loops = []
        if any(map(_region, tape.nodes)):
            loops = searches_in(Graph(tape.inputs, tape.nodes, [cell.node for cell in cells if cell.node]))
        warn_of_searches(self._scope, [line_of(place) for loop in loops if (place := place_of(loop.site))])
        return tape

    def _names(self) -> list[str]:
        return input_names(self._function, self.arguments, is_differentiable)

    def _value(self, leaf: object) -> Any:
        if not (isinstance(leaf, Tensor) or (self._given_tensors and is_array(leaf))):
            return leaf
        device = None if isinstance(leaf, Tensor) else self._device
        return self._hand_back(duplicate(self._cells[id(leaf)], device), leaf)

    def derivative(self, cell: Cell | None, like: object) -> Any:
        """A derivative for the leaf `like`, as the caller gets it."""
        if is_dynamic(like):
            type = Slot.of(like).type
            cell = cell_of(np.zeros_like(as_tensor(like))) if cell is None else with_type(cell, type)
        elif cell is None:
            model = as_tensor(like)
            cell = Cell(Type(model.shape, model.dtype), np.zeros(model.shape, model.dtype))
        return self._hand_back(placed(cell, self.device_of(like)) if OPENED else cell, like)

    def device_of(self, leaf: object) -> str:
        return as_tensor(leaf).device if is_placed(leaf) else self._device

    def _hand_back(self, cell: Cell, like: object) -> Any:
        is_scalar = isinstance(like, Scalar | float | np.generic)
        return handed_back(cell, is_scalar=is_scalar, as_tensor=self._given_tensors)

    def values(self) -> Any:
        """The whole result, as the caller gets it."""
        return self.structure.build([self._value(leaf) for leaf in self.outputs])

    def tangents(self, seeds: Sequence[Cell | None]) -> Any:
        """The forward derivative of the result, given a seed for each differentiated leaf."""
        found = iter(self.tape(list(filter(is_array, self.outputs))).push_forward(seeds))
        return self.structure.build([self.derivative(next(found), x) if is_array(x) else None for x in self.outputs])

    def pullback(self) -> Callable[[Any], tuple[Any, ...]]:
        """A function from a cotangent of the result to those of the differentiated arguments."""
        moving = [is_differentiable(leaf) for leaf in self.outputs]
        outputs = list(compress(self.outputs, moving))
        tape = self.tape(outputs)

        def pullback(cotangent: object) -> tuple[Any, ...]:
            given = compress(self.structure.leaves_of(cotangent, "the cotangent"), moving)
            seeds = [seed(leaf, like, "a cotangent") for leaf, like in zip(given, outputs, strict=True)]
            return tuple(self.gradients(tape.pull_back(seeds)).values())

        return pullback

    def gradients(self, adjoints: Sequence[Cell | None]) -> dict[int, Any]:
        """The adjoints of the inputs, in the structures of the arguments. A leaf that is not a float gets None."""
        found = iter(adjoints)
        return {
            position: structure.for_derivatives().build(
                [self.derivative(next(found), x) if is_differentiable(x) else None for x in leaves]
            )
            for position, (leaves, structure) in self.arguments.items()
        }


def _frozen(leaf: object) -> Cell:
    """The value as it is now, whatever is written to its storage later."""
    cell = cell_of(as_tensor(leaf))
    return cell if isinstance(leaf, Scalar) else duplicate(cell)


def seed(given: object, like: object, what: str) -> Cell | None:
    """A tangent or cotangent that the caller gave for the leaf `like`. None is zero."""
    if given is None:
        return None
    model = as_tensor(like)
    tensor = with_lengths(as_tensor(given), dims_of(model), f"{what} is not as long as the value that it belongs to")
    if dims_of(tensor) != dims_of(model):
        raise ValueError(
            message(f"{what} has shape {tensor.shape}, but the value it belongs to has shape {model.shape}.")
        )
    return duplicate(cell_of(tensor, model.dtype))

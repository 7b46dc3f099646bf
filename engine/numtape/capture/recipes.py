"""How each call makes the values that the function leaves outside itself.

In Python these are new objects at every call, which may be or hold arguments, objects from outside, and one another.
A recipe keeps all of that. Whatever is compound is pickled, with references in place of these parts.
"""

import functools
import io
import pickle
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from numtape.array import (
    Scalar,
    Tensor,
    is_same_view,
    is_weak,
    is_whole,
    may_overlap,
    selection_of,
    storage_of,
    stored_form,
    view_layout,
)
from numtape.array.complex.tensor import Complex
from numtape.array.convert import view
from numtape.array.lengths import is_dynamic
from numtape.array.subclasses import is_subclass, lifted
from numtape.capture import growing_lists
from numtape.capture.aliasing.adoption import adoptions, resolved
from numtape.capture.aliasing.argument_copies import original_of
from numtape.capture.aliasing.array_aliases import links_of
from numtape.capture.effects import is_foldable
from numtape.capture.guards.journal import Effect
from numtape.capture.guards.reads import Guards
from numtape.capture.introspection.objects import cell_contents, is_constant, owner_of
from numtape.capture.introspection.origins import Origin, is_defined_by_hooks, is_users, origin
from numtape.capture.operations.calls import may_be_traced
from numtape.capture.state import state
from numtape.ir import Array
from numtape.ir.dimensions import refuse
from numtape.tape import Cell, Layout, c_layout, context, layout_of, left_to_python
from numtape.tape.layout import share_memory
from numtape.tracing import complex_leaves

#: With one of these, a class of the user's decides for itself what a pickle keeps.
_PICKLING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__", "__new__", "__del__")


class Ingredients(NamedTuple):
    """What one call has."""

    #: The arguments and all their parts.
    arguments: Sequence[Any]
    #: What the graph gave for the `Recipes.tensors`.
    computed: Sequence[Any]
    #: By recipe, what has been made so far.
    made: dict[Any, Any]


Recipe = Callable[[Ingredients], Any]
#: Gives what one call must do for an effect.
Step = Callable[[Ingredients], Callable[[], Any]]


class Recipes:
    def __init__(self, effects: Sequence[Effect], guards: Guards, arguments: Sequence[Any]) -> None:
        """`arguments` are the objects that the function got for those of a call, in the same order."""
        assert context.staging is not None
        self._guards, self._born = guards, context.staging.born
        self._positions = {id(x): position for position, x in enumerate(arguments) if not is_constant(x)}
        #: For a storage that stands for an array which is older than the call, that array and its recipe.
        self._older: dict[Cell, tuple[Any, Recipe]] = {}
        for position, argument in enumerate(arguments):
            if isinstance(argument, Tensor) and isinstance(original := original_of(argument), np.ndarray | Tensor):
                self._older[storage_of(argument)] = original, _argument(position)
        self._adopted = {x.storage: x.owner() for x in adoptions.by_owner.values() if x.is_outside}
        self._new: dict[Hashable, Recipe] = {}
        self._arrays: list[Any] = []
        #: What the graph must compute.
        self.tensors: list[Tensor] = []
        #: False if a value could be made only by tracing again.
        self.is_reusable = True

        values = [value for effect in effects for value in effect.args]
        is_part = [self._is_part(value) for value in values]
        compounds = [value for value, flag in zip(values, is_part, strict=True) if not flag]
        pickled, parts = self._pickled(compounds) if compounds else (b"", [])
        wanted = [*(value for value, flag in zip(values, is_part, strict=True) if flag), *parts]
        self._arrays = [x for x in map(self._current, wanted) if isinstance(x, np.ndarray | Tensor)]
        unpickled = _once(functools.partial(_unpickled, pickled, list(map(self._recipe, parts))))
        numbers = iter(range(len(compounds)))
        recipes = (
            self._recipe(value) if flag else functools.partial(_item, unpickled, next(numbers))
            for value, flag in zip(values, is_part, strict=True)
        )
        self.steps: list[Step] = [
            functools.partial(_step, effect.prepare, [next(recipes) for _ in effect.args]) for effect in effects
        ]

    # Compound values

    def _is_part(self, value: object) -> bool:
        """Whether it has a recipe of its own, instead of going into the pickle."""
        if is_constant(value) or id(value) in self._positions or self._guards.is_outside(value):
            return True
        if id(value) in state.seeded:
            return not is_foldable(value)
        if is_subclass(type(value)):
            return False
        if isinstance(value, np.ndarray | Tensor | FunctionType | GeneratorType | growing_lists.Marker):
            return True
        return not _can_be_pickled(value)

    def _pickled(self, values: list[Any]) -> tuple[bytes, list[Any]]:
        parts: dict[int, tuple[int, Any]] = {}

        def reference(value: object) -> int | None:
            if type(value) in (int, float, str, bool, bytes) or value is None or not self._is_part(value):
                return None
            return parts.setdefault(id(value), (len(parts), value))[0]

        file = io.BytesIO()
        pickler = type(
            "Pickler", (pickle.Pickler,), {"persistent_id": staticmethod(reference), "reducer_override": _reduced}
        )
        pickler(file, protocol=4).dump(values)
        return file.getvalue(), [value for _, value in parts.values()]

    # Parts

    def _current(self, value: object) -> Any:
        is_new_array = isinstance(value, np.ndarray) and not self._guards.is_outside(value)
        return resolved(value) if is_new_array else value

    def _recipe(self, value: object) -> Recipe:
        growing_lists.check_item(value)
        value = self._current(value)
        if id(value) in self._positions:
            return _argument(self._positions[id(value)])
        if isinstance(value, Complex):
            pairs, keys = self._recipe(stored_form(value)), complex_leaves.keys_of(value)
            return self._new.setdefault((pairs, keys), _once(lambda x: complex_leaves.from_leaf(pairs(x), keys)))
        if isinstance(value, Tensor):
            return self._of_tensor(value)
        if isinstance(value, np.ndarray):
            return self._of_outside_array(value) if self._guards.is_outside(value) else self._of_new_array(value)
        if id(value) in state.seeded and not is_foldable(value):
            raise _refusal("a random generator that compiled code draws from")
        if isinstance(value, GeneratorType):
            raise _refusal("a generator")
        if not (is_constant(value) or self._guards.is_outside(value) or _is_library_function(value)):
            self._use_once(value)
        return _constant(value)

    def _use_once(self, value: object) -> None:
        """This call may have the very object that its trace made, if that holds nothing traced."""
        held = list(map(cell_contents, value.__closure__ or ())) if isinstance(value, FunctionType) else value
        if may_be_traced(held):
            raise _refusal(f"a {type(value).__name__} that holds traced values")
        self.is_reusable = False

    def _of_outside_array(self, array: Array) -> Recipe:
        if (read := self._guards.place_of(array)) is not None:
            return lambda _: read()
        self._guards.pin(*self._guards.arrays_around(array))
        return _constant(array)

    def _of_new_array(self, array: Array) -> Recipe:
        others = [x for x in self._arrays if isinstance(x, np.ndarray) and x is not array]
        if array.dtype == object or any(owner_of(x) is owner_of(array) and share_memory(x, array) for x in others):
            self._use_once(list(array.flat) if array.dtype == object else None)
            return _constant(array)
        return self._new.setdefault(id(array), _once(functools.partial(_copy_of, array)))

    def _of_tensor(self, tensor: Tensor) -> Recipe:
        storage, selection = storage_of(tensor), selection_of(tensor)
        if isinstance(tensor, Scalar):
            return self._new.get(id(tensor)) or self._new.setdefault(id(tensor), self._computed(tensor))
        if is_dynamic(tensor) or is_dynamic(Tensor(storage)):
            refuse()
        if storage.born < 0:
            self._older.setdefault(storage, (storage.data, _constant(storage.data)))
            self._guards.pin(*self._guards.arrays_around(storage.data))
        elif storage.born < self._born and not (selection and selection.picks):
            return _constant(tensor)
        elif storage.node is not None and storage.node.leaf is not None:  # as a new Parameter is
            self.is_reusable = False
            return _constant(tensor)
        key = (storage, None if is_whole(tensor) else selection)
        if key not in self._new:
            self._new[key] = self._of_storage(storage) if key[1] is None else self._of_view(tensor)
        return self._new[key]

    def _older_array(self, storage: Cell) -> tuple[Any, Recipe] | None:
        if storage in self._adopted and storage not in self._older:
            self._older[storage] = self._adopted[storage], self._of_outside_array(self._adopted[storage])
        if 0 <= storage.born < self._born:
            self._older.setdefault(storage, (whole := Tensor(storage), _constant(whole)))
        return self._older.get(storage)

    def _of_storage(self, storage: Cell) -> Recipe:
        """After a traced loop or branch, only the compiled code can tell which array a name has ended as."""
        if (older := self._older_array(storage)) is not None:
            if older[0].dtype.kind == "c":
                return lambda x: complex_leaves.leaf_of(older[1](x))
            return older[1]
        candidates = []
        for other, flag in list(links_of(storage))[1:]:
            if self._older_array(other) is not None or (other, None) in self._new:
                if flag is None:
                    raise _refusal("a view that a traced loop or branch has chosen")
                chosen = self._new.get((other, None)) or self._of_storage(other)
                candidates.append((self._recipe(flag), chosen))
        own = self._computed(Tensor(storage))
        if not candidates:
            return own
        return lambda x: next((recipe for is_it, recipe in candidates if is_it(x)), own)(x)

    def _of_view(self, tensor: Tensor) -> Recipe:
        storage, selection = storage_of(tensor), selection_of(tensor)
        assert selection is not None
        older, layout = self._older_array(storage), layout_of(storage)
        if older is None and not any(_may_overlap(tensor, other) for other in self._arrays):
            return self._computed(tensor)
        if not (layout == c_layout(layout.shape) if older is None else _lies_as(older[0], layout)):
            raise _refusal("a view of an array that is not contiguous")
        base = self._of_tensor(Tensor(storage)) if storage.born >= 0 else self._of_storage(storage)
        moves = [(self._computed(Scalar(pick.position)), pick.stride) for pick in selection.picks]
        return _once(functools.partial(_view_of, base, selection.layout, moves))

    def _computed(self, tensor: Tensor) -> Recipe:
        number = len(self.tensors)
        self.tensors.append(tensor)
        if is_weak(tensor) and isinstance(tensor, Scalar):
            return lambda x: x.computed[number].item()
        if isinstance(tensor, Scalar) or layout_of(storage_of(tensor)) != c_layout(tensor.shape):
            return lambda x: x.computed[number]
        return _once(lambda x: _in_c_order(x.computed[number]))


def _refusal(what: str) -> Exception:
    return left_to_python(f"leaving {what} outside the function", "Store an array of its own, such as a .copy().")


def _reduced(_: pickle.Pickler, value: object) -> Any:
    """NumPy would pickle a subclass's memory, and leave out its attributes."""
    return lifted(value).__reduce_ex__(4) if is_subclass(type(value)) else NotImplemented


def _can_be_pickled(value: object) -> bool:
    kind = type(value)
    own = [base for base in kind.__mro__ if is_users(base) and not hasattr(base, "_fields")]
    if any(name in vars(base) for base in own for name in _PICKLING) or isinstance(value, ModuleType):
        return False
    try:
        return not isinstance(value.__reduce_ex__(4), str) or kind in (list, tuple, dict)
    except (TypeError, pickle.PicklingError):
        return False


def _is_library_function(value: object) -> bool:
    if isinstance(value, FunctionType):
        return origin(value) is not Origin.USER and not value.__closure__ and not is_defined_by_hooks(value)
    return isinstance(value, np.ufunc) or isinstance(getattr(value, "__self__", None), ModuleType)


def _may_overlap(tensor: Tensor, other: object) -> bool:
    return (
        isinstance(other, Tensor) and may_overlap(tensor, real := stored_form(other)) and not is_same_view(tensor, real)
    )


def _lies_as(array: object, layout: Layout) -> bool:
    """Whether the addresses of `layout` are those of the array's own memory."""
    if isinstance(array, Tensor):
        return selection_of(array) is None and view_layout(array) == layout
    if type(array) is not np.ndarray or not array.flags.forc or array.shape != layout.shape:
        return False
    steps = zip(array.shape, array.strides, layout.strides, strict=True)
    return all(extent == 1 or real == stride * array.itemsize for extent, real, stride in steps)


# The recipes


def _step(prepare: Callable[..., Any], recipes: list[Recipe], ingredients: Ingredients) -> Any:
    return prepare(*[recipe(ingredients) for recipe in recipes])


def _constant(value: object) -> Recipe:
    return lambda _: value


def _argument(position: int) -> Recipe:
    return lambda ingredients: ingredients.arguments[position]


def _once(recipe: Recipe) -> Recipe:
    """For an object that may be left in several places."""

    def shared(ingredients: Ingredients) -> Any:
        if recipe not in ingredients.made:
            ingredients.made[recipe] = recipe(ingredients)
        return ingredients.made[recipe]

    return shared


def _item(sequence: Recipe, number: int, ingredients: Ingredients) -> Any:
    return sequence(ingredients)[number]


def _copy_of(array: Array, _: Ingredients) -> Array:
    return array.copy("K")


def _in_c_order(array: object) -> Any:
    return array if isinstance(array, Tensor) else np.asarray(array, order="C")


def _view_of(base: Recipe, part: Layout, moves: list[tuple[Recipe, int]], given: Ingredients) -> Any:
    array = base(given)
    part = part._replace(offset=part.offset + sum(int(position(given)) * stride for position, stride in moves))
    return view(array, part) if isinstance(array, Tensor) else part.over(array.ravel("K"))


def _unpickled(pickled: bytes, parts: list[Recipe], ingredients: Ingredients) -> Any:
    return _Unpickler(pickled, [part(ingredients) for part in parts]).load()


class _Unpickler(pickle.Unpickler):
    """Only ever given what `Recipes` has pickled in this process."""

    def __init__(self, pickled: bytes, parts: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._parts = parts

    def persistent_load(self, number: int) -> Any:
        return self._parts[number]

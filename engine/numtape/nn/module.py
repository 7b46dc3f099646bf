"""`Module`: the base of every model."""

import hashlib
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from numtape.array import Parameter, Tensor, awaits_values, initializer_of
from numtape.array.backward import tensor
from numtape.array.parameter import move
from numtape.array.types import ArrayLike
from numtape.capture import call_in_transform
from numtape.errors import message
from numtape.nn.state import copied, outline, overwrite, restore
from numtape.nn.tree import ModuleBase, Tree, check_container
from numtape.tracing.containers import AnnotatedList
from numtape.transforms.differentiate import stop_gradient


class Module(ModuleBase):
    """A model, or a part of one. A subclass sets attributes in `__init__` and defines `forward`.

    Its state is its `Parameter` attributes, its registered buffers, and the state of the modules that it holds,
    directly or in lists, tuples and dicts. Each entry has a name, such as `blocks.0.weight`, and is listed in
    the order of the names.

    To a transform a module is a container of its parameters. Its gradient is a module of the same class.
    """

    #: Set by `train` and `eval`.
    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(message(f"{type(self).__name__} defines no forward method."))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_in_transform(self._callee(), *args, **kwargs)

    def _callee(self) -> Callable[..., Any]:
        if any(isinstance(value, Parameter) and awaits_values(value) for value in vars(self).values()):
            Tree(self).check_initialized()
        return self.forward

    def __setattr__(self, name: str, value: Any) -> None:
        before: Any = vars(self).get(name)
        if name in self._buffer_names:
            value = tensor(value) if isinstance(value, list | tuple) else value
            if np.shape(value) != np.shape(before) or not np.can_cast(np.result_type(value), before.dtype, "same_kind"):
                what = f"the buffer {name} is {outline(before)}, and cannot take {outline(value)}."
                remedy = "Assignment writes into a buffer. To replace it, call register_buffer again."
                raise ValueError(message(what, remedy))
            if value is not before:
                before[...] = value
        elif isinstance(before, Parameter) and not isinstance(value, Parameter | ModuleBase | None):
            what = f"{name} is a parameter, and would stop being one if it were given this {type(value).__name__}."
            remedy = f"Write into it under nt.no_grad(), as in module.{name}[...] = value, or assign an nn.Parameter."
            raise TypeError(message(what, remedy))
        else:
            check_container(value, name)
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        vars(self)["_buffer_names"] = tuple(other for other in self._buffer_names if other != name)

    def register_buffer(self, name: str, value: ArrayLike) -> None:
        """Make a copy of `value` an attribute that belongs to the state, but is not trained.

        Writes into it, and assignments to the attribute, persist through transforms.
        """
        if not isinstance(name, str) or not name:
            raise TypeError(message(f"a buffer's name must be a string, not {name!r}."))
        if hasattr(self, name) and name not in self._buffer_names:
            raise ValueError(message(f"{type(self).__name__} has an attribute {name} already.", "Choose another name."))
        check_container(value, name)
        names = tuple(dict.fromkeys((*self._buffer_names, name)))
        vars(self).update({name: tensor(stop_gradient(value)), "_buffer_names": names})

    # State

    def parameters(self) -> list[Tensor]:
        """The parameters, each once, in the order of their names."""
        return Parameters(Tree(self).parameters.values(), self)

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """The pairs of name and parameter."""
        return list(Tree(self).parameters.items())

    def named_buffers(self) -> list[tuple[str, Tensor]]:
        """The pairs of name and buffer."""
        return list(Tree(self).buffers.items())

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None."""
        for parameter in self.parameters():
            parameter.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the parameters and buffers, by name."""
        tree = Tree(self)
        tree.check_initialized()
        return copied(tree.state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Write `state` into the parameters and buffers.

        If a name, a shape or a dtype differs, this raises `StateError` and writes nothing.
        """
        restore(Tree(self).state(), state, type(self).__name__)

    def initialize(self, seed: int | np.random.Generator) -> Self:
        """Draw the values of every parameter that has an `init`, and return the module.

        With an int, a parameter's values depend on that and on its name alone. A generator is drawn from in
        the order of the names.
        """
        if not isinstance(seed, int | np.integer | np.random.Generator):
            raise TypeError(message(f"initialize takes an int or an np.random.Generator, not {type(seed).__name__}."))
        for name, parameter in Tree(self).parameters.items():
            if isinstance(parameter, Parameter) and (initialize := initializer_of(parameter)) is not None:
                generator = seed if isinstance(seed, np.random.Generator) else _generator(operator.index(seed), name)
                overwrite(parameter, initialize(generator, parameter.shape))
        return self

    # Settings

    def train(self, mode: bool = True) -> Self:
        """Set `training` on this module and on all inside it, and return the module."""
        for module in Tree(self).modules:
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def to(self, device: str) -> Self:
        """Move the parameters and buffers in place, and return the module. Make its optimizer afterwards."""
        for value in Tree(self).state().values():
            move(value, device)
        return self

    def __repr__(self) -> str:
        entries = "".join(f"  {name}: {outline(value)}\n" for name, value in Tree(self).state().items())
        return f"{type(self).__name__}(\n{entries})" if entries else f"{type(self).__name__}()"


class Parameters(AnnotatedList):
    """What `parameters` gives. It remembers the module, from which an optimizer learns the names."""

    def __init__(self, parameters: Iterable[Tensor], module: Module | None = None) -> None:
        super().__init__(parameters)
        self.module = module


def _generator(seed: int, name: str) -> np.random.Generator:
    digest = hashlib.sha256(f"{seed}:{name}".encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest)))

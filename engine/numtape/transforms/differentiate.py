"""`grad`, `value_and_grad`, `vjp`, `jvp` and `stop_gradient`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, is_weak, mark_weak
from numtape.array.subclasses import bare
from numtape.capture.searches import excuse_searches
from numtape.errors import message
from numtape.invocation.recording import Recording, is_differentiable, seed
from numtape.tape.derivative import ONE
from numtape.tracing.boundary import is_array
from numtape.tracing.containers import flatten
from numtape.transforms.transformed import result_of


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `f`'s value, which must have one element, and its gradient.

    The gradient is for the positional argument `argnums`, and has its structure, shapes and
    dtypes. A tuple of positions gives a tuple of gradients. With `has_aux`, `f` returns
    `(scalar, aux)`, and the new function `((scalar, aux), gradient)`.
    """
    check_callable(f)
    is_single = not isinstance(argnums, Sequence)
    numbers = positions_in(argnums)

    @result_of(value_and_grad, f, argnums, has_aux)
    def differentiated(*args: object, **kwargs: object) -> tuple[Any, Any]:
        positions = [differentiated_position(number, args, "grad") for number in numbers]
        recording = Recording("grad", f, args, kwargs, positions)
        _check_scalar_output(recording.result, has_aux)
        adjoints = recording.tape(recording.outputs[:1]).pull_back([ONE])
        gradients = recording.gradients(adjoints)
        return recording.values(), gradients[positions[0]] if is_single else tuple(gradients[p] for p in positions)

    return differentiated


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Like `value_and_grad`, without the value. With `has_aux` the new function gives `(gradient, aux)`."""
    both = value_and_grad(f, argnums, has_aux)

    @result_of(grad, f, argnums, has_aux)
    def gradient(*args: object, **kwargs: object) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def vjp(f: Callable[..., Any], *args: object) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and a function from a cotangent of that result to a tuple of cotangents of the arguments.

    The function may be called any number of times. Leaves that are not floating point get None.
    """
    check_callable(f)
    recording = Recording("vjp", f, args, {}, range(len(args)))
    pullback = recording.pullback()
    return recording.values(), pullback


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative in the direction `tangents`. A tangent of None is zero."""
    check_callable(f)
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError(message("jvp takes its primals and its tangents as tuples.", "Write jvp(f, (x,), (v,))."))
    leaves, structure = flatten(tuple(primals))
    seeds = []
    for leaf, tangent in zip(leaves, structure.leaves_of(tuple(tangents), "the tangents"), strict=True):
        if is_differentiable(leaf):
            seeds.append(seed(tangent, leaf, "a tangent"))
        elif tangent is not None and np.any(tangent):
            raise _not_differentiable(leaf, "jvp was given a tangent for")
    recording = Recording("jvp", f, primals, {}, range(len(primals)))
    derivatives = recording.tangents(seeds)
    return recording.values(), derivatives


def stop_gradient(x: object) -> Any:
    """A copy of `x`, or of each Tensor in a container, through which no derivative flows."""
    leaves, structure = flatten(x)
    if any(isinstance(leaf, float | np.ndarray) for leaf in leaves):
        excuse_searches()
    return structure.build([_stopped(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves])


def _stopped(tensor: Tensor) -> Tensor:
    copy: Tensor = tensor.detach().copy("K")
    return mark_weak(copy, is_weak(tensor))


def check_callable(f: object) -> None:
    if not callable(f):
        raise TypeError(
            message(f"a transform takes a function, not {type(f).__name__}.", "Write grad(f)(x), not grad(f(x)).")
        )


def positions_in(argnums: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))


def differentiated_position(number: int, args: tuple[Any, ...], name: str) -> int:
    if not -len(args) <= number < len(args):
        raise TypeError(
            message(
                f"argnums names argument {number}, but the call has {len(args)} positional arguments.",
                "Pass the differentiated arguments by position.",
            )
        )
    leaves, structure = flatten(args[number])
    for position, leaf in enumerate(leaves):
        if leaf is not None and not is_differentiable(leaf) and not structure.are_attributes()[position]:
            raise _not_differentiable(leaf, f"argument {number} of {name} holds")
    return number % len(args)


def _not_differentiable(leaf: object, context: str) -> TypeError:
    kind = f"a value of dtype {as_tensor(leaf).dtype}" if is_array(leaf) else f"a Python {type(leaf).__name__}"
    return TypeError(
        message(
            f"{context} {kind}, and only floating-point values have derivatives.",
            "Write 3.0 for 3, convert an array with .astype(float), or pass it in an argument outside argnums.",
        )
    )


def _check_scalar_output(result: Any, has_aux: bool) -> None:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(message("with has_aux=True the function must return a pair, (scalar, aux)."))
    output = bare(result[0] if has_aux else result)
    if is_differentiable(output) and as_tensor(output).size == 1:
        return
    found = f"{as_tensor(output).dtype} of shape {np.shape(output)}" if is_array(output) else type(output).__name__
    raise TypeError(
        message(
            f"grad needs a function that returns a real floating-point scalar, but this one returned {found}.",
            "Reduce the result, as with np.sum. Use vjp for several outputs, or has_aux=True to return more beside it.",
        )
    )

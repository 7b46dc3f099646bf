"""Runs one program in every way that numtape can, and compares the results."""

import numpy as np

import numtape as nt
from numtape.runtime.interpreter import Interpreter
from tests.support.compiler.graph_oracle import all_values, interpret
from tests.support.compiler.schedules import check_bounds, compile_graph, run_guarded


class Expected:
    """A graph's results by the oracle. Rounding errors may be in proportion to its largest value."""

    def __init__(self, graph, inputs):
        values = all_values(graph, *inputs)
        floats = [value for value in values.values() if value.dtype.kind == "f" and value.size]
        largest = max((float(abs(value).max()) for value in floats), default=0)
        self.tolerance = 64 * max(largest, 1) * max((float(np.finfo(value.dtype).eps) for value in floats), default=0)
        self.results = [values[node] for node in graph.outputs]

    def keep_only(self, count):
        """A graph may have one output more than its function, which keeps the unused ops that may raise."""
        if len(self.results) == count + 1:
            assert self.results.pop().tolist() is True

    def check(self, way, results):
        for number, (result, expected) in enumerate(zip(results, self.results, strict=True)):
            np.testing.assert_allclose(
                result.numpy() if isinstance(result, nt.Tensor) else result,
                expected,
                rtol=0,
                atol=self.tolerance if expected.dtype.kind == "f" else 0,
                equal_nan=False,
                strict=True,
                err_msg=f"result {number}, {way}",
            )


def check_all_ways(f, inputs):
    """`f` gives a tuple of arrays. Returns what to expect of it, and its compiled form."""
    expected = Expected(nt.trace(f, *inputs, optimize=False), inputs)
    graph = nt.trace(f, *inputs)
    expected.check("optimized", interpret(graph, *inputs))
    expected.check("one op at a time", Interpreter(graph)(inputs.__getitem__))
    compiled = compile_graph(graph, *inputs)
    check_bounds(compiled)
    expected.check("compiled, in poisoned memory", run_guarded(compiled, *inputs))
    results = f(*inputs)
    expected.keep_only(len(results))
    expected.check("called on arrays", results)
    return expected, compiled


def check_program(program):
    """Check a program's values and its gradients. Returns the compiled form of each."""
    f, inputs = program.function(), program.inputs
    values, forward = check_all_ways(f, inputs)
    values.check("eager", f(*map(nt.tensor, inputs)))
    values.check("jit", nt.jit(f)(*inputs))

    numbers = np.random.default_rng(0)
    weights = [np.array(numbers.integers(-2, 3, result.shape), result.dtype) for result in values.results]
    argnums = tuple(number for number, array in enumerate(inputs) if array.dtype.kind == "f")

    def loss(*arrays):
        # A plain array, which is how integers arrive, could not take a differentiated value.
        arrays = [nt.tensor(array) if isinstance(array, np.ndarray) else array for array in arrays]
        terms = [np.sum(y * weight) for y, weight in zip(f(*arrays), weights, strict=True) if weight.dtype.kind == "f"]
        return sum(terms, 0 * np.sum(arrays[0]))

    def value_and_gradients(*arrays):
        value, gradients = nt.value_and_grad(loss, argnums)(*arrays)
        return value, *gradients

    derivatives, backward = check_all_ways(value_and_gradients, inputs)
    _check_against_forward_mode(loss, inputs, dict(zip(argnums, derivatives.results[1:], strict=True)), derivatives)
    return forward, backward


def _check_against_forward_mode(loss, inputs, gradients, derivatives):
    """The two modes share no transposition rule, so agreeing along a random direction checks those."""
    numbers = np.random.default_rng(1)
    directions = {number: np.array(numbers.integers(-1, 2, g.shape), g.dtype) for number, g in gradients.items()}

    def slope(*arrays):
        def moved(*floats):
            return loss(*(dict(enumerate(arrays)) | dict(zip(directions, floats, strict=True))).values())

        return (nt.jvp(moved, tuple(arrays[number] for number in directions), tuple(directions.values()))[1],)

    forward = Expected(nt.trace(slope, *inputs, optimize=False), inputs)
    reverse = sum(np.sum(gradients[number] * direction, dtype=float) for number, direction in directions.items())
    terms = sum(direction.size for direction in directions.values())
    assert abs(forward.results[0] - reverse) <= forward.tolerance + derivatives.tolerance * terms**0.5

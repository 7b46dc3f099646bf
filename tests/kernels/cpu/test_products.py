"""Products too large for a plain nest go to generated code or to BLAS, however their operands lie in memory."""

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu import product
from tests.support.compiler.differential import check_all_ways
from tests.support.compiler.schedules import compile_function, nests_of

LAYOUTS = {
    "C": lambda a: a,
    "F": np.asfortranarray,
    "padded": lambda a: np.concatenate([a, a], axis=-1)[..., : a.shape[-1]],
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1],
    "overlapping": lambda a: np.lib.stride_tricks.as_strided(a, strides=[a.itemsize] * a.ndim, writeable=False),
    "one_row": lambda a: np.broadcast_to(a[..., :1, :], a.shape),
    "one_column": lambda a: np.broadcast_to(a[..., :1].copy(), a.shape),
    "one_element": lambda a: np.broadcast_to(a.flat[0], a.shape),
}


@pytest.fixture(params=[False, True], ids=["generated", "blas"])
def uses_blas(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(product, "_MATRIX_BYTES", 0)
    return request.param


def products_in(compiled):
    return sum(nest.is_product for nest in nests_of(compiled))


@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS)
def test_operand_layouts(left, right, rng, uses_blas):
    a, b = LAYOUTS[left](rng.normal(size=(19, 23))), LAYOUTS[right](rng.normal(size=(23, 17)))
    _, compiled = check_all_ways(lambda a, b: (a @ b,), (a, b))
    assert products_in(compiled) == 1
    assert compiled.executable.table.uses_blas == uses_blas


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((150, 20), (20, 20)),
        ((20, 20), (20, 150)),
        ((9, 1100), (1100, 9)),
        ((5, 19, 23), (23, 17)),
        ((19, 23), (5, 23, 17)),
        ((2, 1, 19, 23), (3, 23, 17)),
    ],
)
def test_tiled_and_batched_products_and_their_adjoints(left, right, dtype, rng, small_tiles, threads, uses_blas):
    threads(3)
    a, b = (rng.normal(size=shape).astype(dtype) for shape in (left, right))
    _, compiled = check_all_ways(nt.grad(lambda a, b: np.sum(np.sin(a @ b / 8)), (0, 1)), (a, b))
    assert products_in(compiled) == 3
    assert any(stage.tasks > 1 for stage in compiled.executable.stages)


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [((8, 8), (8, 8), float), ((5000, 3), (3, 3), float), ((300, 300), (300,), float), ((40, 40), (40, 40), int)],
    ids=["small", "thin", "vector", "integers"],
)
def test_other_products_are_loops(left, right, dtype):
    assert products_in(compile_function(np.matmul, np.ones(left, dtype), np.ones(right, dtype))) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_every_remainder_of_the_register_blocks(dtype, order, rng):
    for m, n, k in zip(range(7, 40), range(41, 8, -1), range(245, 278), strict=True):
        a, b = (rng.integers(-9, 9, shape).astype(dtype, order=order) for shape in ((m, k), (k, n)))
        np.testing.assert_array_equal(nt.jit(np.matmul)(a, b), a @ b)


@pytest.mark.parametrize(("size", "is_large"), [(128, False), (1500, True)])
def test_blas_takes_what_does_not_fit_the_cache(size, is_large, rng):
    a, b = rng.integers(-9, 9, (2, size, size)).astype(float)
    compiled = compile_function(np.matmul, a, b)
    assert compiled.executable.table.uses_blas == is_large
    np.testing.assert_array_equal(compiled(a, b)[0], a @ b)

"""Index keys mean what they mean to NumPy, for reads and for writes, and the same mistakes raise the same errors."""

import os
import random

import numpy as np
import pytest

import numtape as nt
from tests.support.random_writes import SHAPES, advanced_key, basic_key, laid_out

SEEDS = int(os.environ.get("NUMTAPE_TEST_SEEDS", 200))

#: Unusual items. Many make the key wrong.
ODD = [True, False, np.True_, np.int8(-1), np.uint8(0), np.array(0), [], [0, 0], [[0], [-1]], (0, 0), range(1)]
ODD += [..., None, 7, -7, [9], [True, False], np.array([]), 1.0, [0.5], "a", ["a"], 1j, {}, slice(0, 1, 0), slice(0.5)]


def random_case(seed, oddness):
    rng = random.Random(seed)
    shape = rng.choice([*SHAPES, (), (1,), (0, 3), (2, 0)])
    values = np.arange(np.prod(shape, dtype=int), dtype=float).reshape(shape)
    items = rng.choice([basic_key, advanced_key])(rng, shape)
    while rng.random() < oddness:
        place = rng.randint(0, len(items))
        items[place : place + rng.randrange(2)] = [rng.choice(ODD)]
    key = items[0] if len(items) == 1 and rng.random() < 0.5 else tuple(items)
    return laid_out(values, rng.choice(["C", "F"]), seed), key


def distinct_values(shape):
    return -1.0 - np.arange(np.prod(shape, dtype=int)).reshape(shape)


def test_random_keys():
    for seed in range(10 * SEEDS):
        array, key = random_case(seed, oddness=0.4)
        tensor, case = nt.tensor(array), f"seed {seed}: shape {array.shape}, key {key!r}"
        try:
            expected = array[key]
        except (IndexError, ValueError, TypeError) as error:
            # A key with a bad slice often has a second mistake, and which is found first does not matter.
            has_bad_slice = any(text in repr(key) for text in ("slice(0, 1, 0)", "0.5, None)"))
            kinds = (IndexError, ValueError, TypeError) if has_bad_slice else type(error)
            with pytest.raises(kinds):
                tensor[key]
            with pytest.raises(kinds):
                tensor[key] = 0.0
            assert tensor.version == 0, case
            continue
        found = tensor[key]
        np.testing.assert_array_equal(found.numpy(), expected, case, strict=True)
        assert np.isscalar(found) == np.isscalar(expected), case
        array[key] = tensor[key] = distinct_values(expected.shape)
        np.testing.assert_array_equal(tensor.numpy(), array, case)
        np.testing.assert_array_equal(found.numpy(), expected, f"view or copy: {case}")


@pytest.mark.parametrize("seed", range(SEEDS // 10))
def test_random_traced_keys(seed):
    array, key = random_case(seed, oddness=0)
    # NumPy's integers are traced, where Python's would be part of the signature.
    key = tuple(np.int64(x) if type(x) is int else x for x in (key if isinstance(key, tuple) else (key,)))
    masks = {number: x for number, x in enumerate(key) if isinstance(x, np.ndarray) and x.dtype == bool}

    def program(x, key):
        key = tuple(masks.get(number, item) for number, item in enumerate(key))
        before = x[key]
        x[key] = 2 * distinct_values(before.shape) + before
        return before

    ours = array.copy("K")
    np.testing.assert_array_equal(nt.jit(program)(ours, key), program(array, key), repr(key), strict=True)
    np.testing.assert_array_equal(ours, array, repr(key))


@pytest.mark.parametrize(
    ("key", "error"), [(np.s_[::0], ValueError), (np.s_[0.5:], TypeError), (np.s_[..., ...], IndexError)]
)
def test_a_bad_slice_raises_numpys_error(key, error):
    with pytest.raises(error):
        nt.tensor(np.zeros(3))[key]


@pytest.mark.parametrize("key", [0, np.s_[:2], [0, 1], np.array([True, True, False])], ids=repr)
def test_a_value_that_does_not_fit_changes_nothing(key):
    tensor = nt.tensor(np.zeros(3))
    with pytest.raises(ValueError, match="could not broadcast"):
        tensor[key] = np.ones(4)
    assert (tensor.version, tensor.tolist()) == (0, [0, 0, 0])


def read(x, i):
    return np.sum(x[i])


def write(x, i):
    x[i] = 1.0


def add_at(x, i):
    np.add.at(x, i, 1.0)


@pytest.mark.parametrize(("f", "line"), [(read, r"x\[i\]\)"), (write, r"x\[i\] = 1.0"), (add_at, "np.add.at")])
@pytest.mark.parametrize("kind", [np.int32, lambda i: np.array([0, i])], ids=["integer", "array"])
@pytest.mark.parametrize("extent", [1, 3])
def test_a_traced_index_out_of_range_names_the_line(f, line, kind, extent, uncompiled):
    compiled = nt.jit(f)
    compiled(np.zeros((extent, 2)), kind(-extent))
    for index in (extent, -extent - 1, 2**30):
        x = np.zeros((extent, 2))
        with pytest.raises(IndexError, match=rf"index {index} is out of bounds(.|\n)*test_keys.py:\d+: .*{line}"):
            compiled(x, kind(index))
        assert not x.any()


@pytest.mark.parametrize("extent", [1, 2])
def test_a_traced_index_along_a_broadcast_axis_is_checked(extent):
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        nt.jit(lambda x, i: np.broadcast_to(x, (extent, 3))[i])(np.ones(3), np.array([0, 2]))


def test_a_row_at_a_traced_index_is_a_view():
    def f(x, i):
        y = x.copy()
        row = y[i]
        y[:, 0] = 5.0
        row[1:] *= row[:-1]
        return np.sum(y * y)

    x = np.arange(6.0).reshape(2, 3)
    value, gradient = nt.jit(nt.value_and_grad(f))(x, np.int64(-1))
    assert value == f(x, -1)
    np.testing.assert_array_equal(gradient, [[0, 2, 4], [0, 400, 160]])

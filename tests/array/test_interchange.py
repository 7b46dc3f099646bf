"""A Tensor as a pickle, a deep copy, text and DLPack."""

import copy
import io
import pickle

import numpy as np
import pytest

import numtape as nt
from numtape.array import pickling
from tests.support.like_python import assert_jit_is_python

#: Written by release 0.1. Never change it: every later release must load it.
PICKLED = bytes.fromhex(
    "80049508010000000000008c076e756d74617065948c105f756e7069636b6c655f74656e736f729493944b017d94288c056474797065948c"
    "033c6634948c057368617065944b024b0386948c056f72646572948c0146948c04646174619443180000803f00008040000000400000a040"
    "000040400000c040948c0969735f7363616c617294898c0d72657175697265735f6772616494888c04677261649468024b017d942868048c"
    "033c66349468064b024b03869468088c014394680a431800000040000080400000c04000000041000020410000404194680c89680d89680e"
    "4e8c046e616d65944e8c06646576696365948c0363707594758694529468148c0777656967687473946815681675869452942e"
)


def trained_parameter():
    weights = nt.tensor(np.array([[1, 2, 3], [4, 5, 6]], np.float32, order="F"), requires_grad=True, name="weights")
    np.sum(weights**2).backward()
    return weights


def assert_is_trained_parameter(found):
    assert (found.tolist(), found.dtype, found.flags.f_contiguous) == ([[1, 2, 3], [4, 5, 6]], np.float32, True)
    np.sum(found).backward()
    assert found.grad.tolist() == [[3, 5, 7], [9, 11, 13]]
    loss = np.sum(found**2)
    with nt.no_grad():
        found[0, 0] = 0
    with pytest.raises(nt.InplaceError, match="weights"):
        loss.backward()


def test_the_first_pickles_still_load():
    assert_is_trained_parameter(pickle.loads(PICKLED))


def test_a_pickle_names_nothing_but_its_stable_loader():
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert (module, name) == ("numtape", "_unpickle_tensor")
            return super().find_class(module, name)

    assert_is_trained_parameter(Strict(io.BytesIO(pickle.dumps(trained_parameter()))).load())


def test_a_pickle_from_a_later_release_is_refused():
    with pytest.raises(nt.UnsupportedError, match="version 2"):
        pickling._unpickle_tensor(2, {})


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
class TestDuplicates:
    def test_a_parameter_becomes_an_independent_one(self, duplicate):
        original = trained_parameter()
        first, second = duplicate([original, original])
        assert first is second
        assert_is_trained_parameter(first)
        assert (original[0, 0].item(), original.grad[0, 0].item()) == (1, 2)

    @pytest.mark.parametrize(
        "make", [lambda x: x[::-1, 1], lambda x: x > 2, lambda x: x[:0], lambda x: x[0, 1, ...], np.sum, np.diagonal]
    )
    def test_views_and_scalars(self, duplicate, make):
        data = np.arange(6, dtype=np.int16).reshape(2, 3)
        found, expected = duplicate(make(nt.tensor(data))), make(data)
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)
        assert np.isscalar(found) == np.isscalar(expected) != found.flags.writeable


def test_a_deep_copy_passes_its_gradient_on():
    assert nt.grad(lambda x: np.sum(copy.deepcopy({"x": x})["x"] ** 2))(np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("export", [pickle.dumps, np.from_dlpack, lambda x: np.array(x.flat)])
def test_no_gradient_escapes(export):
    tracked, x = nt.tensor([1.0], requires_grad=True) * 2, np.ones(1)
    gradient = nt.grad(lambda x: np.sum(export(x)))
    escapes = [lambda: export(tracked), lambda: nt.vjp(export, x), lambda: nt.trace(gradient, x)]
    escapes.append(lambda: nt.jit(gradient)(x))
    if export is not np.from_dlpack:  # which compiled code calls on plain data
        escapes.append(lambda: nt.trace(export, x))
    for escape in escapes:
        with pytest.raises((nt.TraceEscapeError, nt.UnsupportedError)):
            escape()
    export(tracked.detach())


def test_compiled_code_exports_what_has_no_gradient_to_lose():
    assert_jit_is_python(lambda x: np.from_dlpack(2 * x) + 1, (np.ones(2),), (np.arange(2.0),))


class OnlyDLPack:
    """Another library's array. `is_old` is from before DLPack 1."""

    def __init__(self, array, is_old=False):
        self.array, self.is_old = array, is_old

    def __dlpack__(self, **options):
        return self.array.__dlpack__() if self.is_old else self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_dlpack_lends_memory_for_reading():
    x = nt.tensor(np.arange(6.0).reshape(2, 3))
    lent, copied = np.from_dlpack(x.T), np.from_dlpack(x.T, copy=True)
    x[0, 1] = 9
    assert (lent[1, 0], copied[1, 0], lent.flags.writeable) == (9, 1, False)
    with pytest.raises(nt.TraceEscapeError, match="shares"):
        x[0] = nt.tensor(1.0, requires_grad=True)


def test_old_dlpack_gets_a_copy():
    x = nt.tensor([1.0, 2.0])
    found = np.from_dlpack(OnlyDLPack(x, is_old=True))
    x[0] = 9
    assert found.tolist() == [1, 2]


def test_dlpack_comes_in():
    data = np.arange(3.0)
    x = nt.tensor(OnlyDLPack(data), dtype=np.float32)
    gradient = nt.grad(lambda x: np.sum(x**2))
    assert gradient(OnlyDLPack(data)).tolist() == nt.jit(gradient)(OnlyDLPack(data)).tolist() == [0, 2, 4]
    data[0] = 9
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "data", [np.eye(2) / 3, np.arange(3, dtype=np.uint8), np.zeros((0, 2)), np.array(1.5), np.arange(2000.0) > 3]
)
def test_prints_like_an_array(data):
    with np.printoptions(precision=3):
        assert str(nt.tensor(data)) == str(data)
        assert repr(nt.tensor(data)) == repr(data).replace("array", "tensor").replace("\n ", "\n  ")


def test_printing_a_tracked_value(uncompiled):
    x = nt.tensor([1.0, 2.0], requires_grad=True)
    assert (repr(x), f"{x.sum():.2f}", f"{x}") == ("tensor([1., 2.], requires_grad=True)", "3.00", "[1. 2.]")
    assert nt.jit(repr)(np.ones(2)) == "array([1., 1.])"

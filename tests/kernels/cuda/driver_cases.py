"""What only the code for a real card does, over `stand_in_driver`. test_stand_in.py runs these in their own process."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core.utils import StridedMemoryView

import numtape as nt
from numtape.array.convert import as_tensor
from numtape_kernels.cuda.device import TYPE_NAMES
from tests.support.cuda.harness import assert_alike, check, on
from tests.support.cuda.stand_in_driver import CAPACITY, DRIVER, OUT_OF_MEMORY, Refusal

X = np.linspace(0.5, 2, 12).reshape(3, 4)
DTYPES = [np.dtype(name.replace("boolean", "bool")) for name in TYPE_NAMES]

doubled = nt.jit(lambda x: 2 * x)


class ByInterface:
    def __init__(self, tensor, **changes):
        self.owner, self.__cuda_array_interface__ = tensor, tensor.__cuda_array_interface__ | changes


class ByDlpack:
    """`edit` may change the DLTensor, given as bytes."""

    def __init__(self, tensor, edit=lambda fields: None):
        self.owner, self.edit, self.streams = StridedMemoryView.from_dlpack(tensor, 1), edit, []

    def __dlpack_device__(self):
        return self.owner.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.owner.__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        self.edit(np.ctypeslib.as_array((ctypes.c_uint8 * 48).from_address(address)))
        return capsule


def test_arrays_and_numbers_of_every_dtype_reach_a_kernel():
    arrays = [np.arange(3).astype(dtype) for dtype in DTYPES]
    numbers = [np.array(-3 if dtype.kind in "fi" else 2**63 + 200).astype(dtype)[()] for dtype in DTYPES]
    f = nt.jit(lambda *xs: [np.where(xs[0], a, b) for a, b in zip(xs[: len(arrays)], xs[len(arrays) :], strict=True)])
    check(f, *arrays, *numbers, ulps=0)


def test_a_gradient_through_cublas():
    DRIVER.simulator.blas.calls.clear()
    a = np.random.default_rng(0).normal(size=(20, 20)).astype(np.float32)
    check(nt.jit(nt.grad(lambda a, b: np.sum(np.tanh(a @ b)))), a, a.T)
    assert len(DRIVER.simulator.blas.calls) == 2


def test_a_failed_check_is_read_back():
    x, index = on("cuda", X[0], np.array([1, 4]))
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        x[index]


def test_two_cards_and_other_threads():
    def work(device):
        result = doubled(nt.tensor(X, device=device))
        assert int(driver.cuCtxGetCurrent()[1]) == 0  # another library finds the context that it left
        return result

    with ThreadPoolExecutor(1) as thread:
        first, second = thread.map(work, ["cuda:0", "cuda:1"])
    assert (first.device, second.device, first.to("cuda:1").device) == ("cuda:0", "cuda:1", "cuda:1")
    assert_alike([first, second, first.to("cuda:1")], [2 * X] * 3)


def test_cards_and_drivers_that_cannot_be_used(monkeypatch):
    with pytest.raises(nt.DeviceError, match="the driver shows 3 GPUs"):
        nt.tensor(X, device="cuda:3")
    with pytest.raises(nt.DeviceError, match=r"(?s)compute capability is 7.0.*Turing"):
        nt.tensor(X, device="cuda:2")
    monkeypatch.setattr(DRIVER, "version", 12080)
    with pytest.raises(nt.DeviceError, match=r"(?s)only CUDA 12.*driver 580"):
        nt.tensor(X, device="cuda:2")


def test_a_launch_that_the_driver_refuses(monkeypatch):
    def refuse(self):
        raise Refusal(OUT_OF_MEMORY)

    with monkeypatch.context() as patch:
        patch.setattr(type(DRIVER), "cuLaunchKernelEx", refuse)
        with pytest.raises(nt.DeviceError, match="the CUDA driver failed on cuda:0"):
            doubled(nt.tensor(X, device="cuda"))
    assert_alike(doubled(nt.tensor(X, device="cuda")), 2 * X)


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-1, 1::2], np.s_[:0], np.s_[1, 1, ...]])
@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dlpack_describes_the_memory(key, max_version):
    x = nt.tensor(X, device="cuda:1")[key]

    class Consumer(ByDlpack):
        def __dlpack__(self, **options):
            return x.__dlpack__(stream=options["stream"], max_version=max_version)

    view = StridedMemoryView.from_dlpack(Consumer(x), 7)
    assert (view.device_id, view.shape, view.dtype, view.readonly) == (1, X[key].shape, X.dtype, False)
    if X[key].size:
        assert view.ptr == x.__cuda_array_interface__["data"][0]
    assert_alike(nt.tensor(ByDlpack(x)), X[key])


@pytest.mark.parametrize("lend", [ByDlpack, ByInterface])
@pytest.mark.parametrize("device", ["cuda:0", "cuda:1"])
def test_foreign_arrays_come_in_without_a_copy(lend, device):
    x = nt.tensor(X, device=device)
    foreign, blocks = lend(x), len(DRIVER.blocks)
    same = as_tensor(foreign)
    assert (same.device, len(DRIVER.blocks)) == (device, blocks)
    assert_alike(doubled(foreign), 2 * X)


def test_kernels_wait_for_the_stream_of_the_producer():
    x = nt.tensor(X, device="cuda")
    doubled(foreign := ByDlpack(x))
    assert set(foreign.streams) == {1}
    foreign = ByInterface(x, stream=77)
    DRIVER.log.clear()
    doubled(foreign)
    assert DRIVER.log[-4:] == [("record", 77), ("wait", 1), ("launch", 0), ("synchronize", 0)]


def test_dlpack_may_give_the_address_in_two_parts():
    def split(fields):
        fields.view(np.uint64)[0] -= 16
        fields.view(np.uint64)[5] += 16

    assert_alike(doubled(ByDlpack(nt.tensor(X, device="cuda"), split)), 2 * X)


def test_the_interface_of_version_2():
    assert_alike(doubled(ByInterface(nt.tensor(X, device="cuda"), version=2, stream=None)), 2 * X)


@pytest.mark.parametrize("kind", [2, 4], ids=["float16", "bfloat16"])
def test_half_precision_is_refused(kind):
    def halve(fields):
        fields[20:22] = kind, 16

    with pytest.raises(nt.UnsupportedError, match="Convert it to float32"):
        nt.tensor(ByDlpack(nt.tensor(X, device="cuda"), halve))


def test_a_capsule_keeps_its_memory():
    view = StridedMemoryView.from_dlpack(nt.tensor(X, device="cuda"), 1)
    capsule, address = view.exporting_obj.__dlpack__(), view.ptr
    del view
    for _ in range(30):  # Numba frees ten blocks at a time
        ByInterface(nt.tensor(-X, device="cuda"))
    np.testing.assert_array_equal(DRIVER.blocks[address][0].view(float)[: X.size], X.ravel())
    del capsule


def test_shared_memory_goes_back_to_the_driver():
    blocks = len(DRIVER.blocks)
    shared = [ByInterface(nt.tensor(np.ones(500), device="cuda")) for _ in range(50)]
    del shared
    nt.tensor(X, device="cuda")
    assert len(DRIVER.blocks) <= blocks + 11


def test_the_pool_is_emptied_before_memory_runs_out():
    def filled(share):
        return nt.tensor(np.zeros(int(share * CAPACITY), np.uint8), device="cuda")

    filled(0.3), filled(0.35)
    kept = filled(0.6)
    with pytest.raises(nt.DeviceError, match="cuda:0 is out of memory"):
        filled(0.5)
    del kept
    gc.collect()
    assert filled(0.5).device == "cuda:0"

"""A stricter simulator than Numba's, for the faults that only many real threads would show.

It runs a kernel's threads as generators, from barrier to barrier, and fails if two of them touch one address
without a barrier between, one of them writing, or if they wait at different barriers. New memory holds NaN.
Its cuBLAS is the CPU's column-major BLAS, called with the very arguments that cuBLAS would get.
"""

import ctypes
import functools
import itertools
from ctypes import POINTER, c_double, c_float, c_int, c_longlong, c_void_p
from types import SimpleNamespace

import numpy as np
from scipy.linalg import cython_blas

from numtape_kernels.cuda.cublas import Cublas
from numtape_kernels.cuda.device import define
from numtape_kernels.cuda.simulator import NAMES, Simulator

SEVERAL = -1


class Clock:
    """Who is running, and who has touched each address in this launch."""

    def __init__(self):
        self.block = self.thread = self.phase = 0
        self.reads, self.writes = {}, {}

    def check(self, earlier, what):
        if earlier is not None:
            block, phase, thread = earlier
            is_ordered = block == self.block and (phase < self.phase or thread == self.thread)
            assert is_ordered, f"{what} by thread {self.thread} of block {self.block} races with {earlier}"

    def read(self, address):
        self.check(self.writes.get(address), "a read")
        block, phase, thread = self.reads.get(address, (self.block, -1, None))
        thread = self.thread if phase < self.phase or thread == self.thread else SEVERAL
        self.reads[address] = (block if block == self.block else SEVERAL), self.phase, thread

    def write(self, address):
        self.check(self.writes.get(address), "a write")
        self.check(self.reads.get(address), "a write")
        self.writes[address] = self.block, self.phase, self.thread


class Watched:
    def __init__(self, data, clock):
        self.data, self._clock, self._start, self._size = data, clock, data.ctypes.data, data.itemsize

    def __getitem__(self, index):
        self._clock.read(self._start + int(index) * self._size)
        return self.data[index]

    def __setitem__(self, index, value):
        assert value.dtype == self.data.dtype
        self._clock.write(self._start + int(index) * self._size)
        self.data[index] = value


def garbage(size, kind):
    return np.full(size * kind.dtype.itemsize, 255, np.uint8).view(kind.dtype)


class Cuda:
    """What a kernel knows as `cuda`."""

    def __init__(self):
        self.threadIdx, self.blockIdx = SimpleNamespace(x=0), SimpleNamespace(x=0)
        self.shared, self.local = SimpleNamespace(array=self._shared), SimpleNamespace(array=garbage)
        self.atomic = SimpleNamespace(or_=lambda array, index, bits: np.bitwise_or.at(array.data, index, bits))

    @staticmethod
    def selp(condition, a, b):
        assert a.dtype == b.dtype
        return a if condition else b

    def _shared(self, size, kind):
        key = self.clock.block, next(self._declared)
        if key not in self._arrays:
            self._arrays[key] = Watched(garbage(size, kind), self.clock)
        return self._arrays[key]

    def launch(self, function, kernel, blocks, threads, *args):
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        self.clock, self._arrays = Clock(), {}
        pairs = zip(args, kernel.parameters, strict=True)
        args = [Watched(x._ary, self.clock) if is_array else dtype.type(x) for x, (dtype, is_array) in pairs]
        with np.errstate(all="ignore"):
            for self.clock.block in range(blocks):
                self.blockIdx.x = self.clock.block
                self._run_block([function(*args) for _ in range(threads)])

    def _run_block(self, threads):
        vote = None
        while True:
            self.clock.phase += 1
            places, votes = set(), []
            for self.clock.thread, thread in enumerate(threads):
                self.threadIdx.x, self._declared = self.clock.thread, itertools.count()
                try:
                    votes.append(thread.send(vote))
                    places.add(thread.gi_frame.f_lasti)
                except StopIteration:
                    places.add(None)
            assert len(places) == 1, "the threads of a block wait at different barriers"
            if not votes:
                return
            vote = int(any(votes))


def _fortran_gemm(name):
    capsule, api = cython_blas.__pyx_capi__[name], ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    return ctypes.CFUNCTYPE(None, *[c_void_p] * 13)(get_pointer(capsule, get_name(capsule)))


class CpuBlas:
    """The functions of cublas_api.h, with its argument types and its checks."""

    def __init__(self):
        self.calls = []
        self.cublasSgemmStridedBatched = self._routine("sgemm", c_float)
        self.cublasDgemmStridedBatched = self._routine("dgemm", c_double)

    @staticmethod
    def cublasCreate_v2(handle):
        return 0

    def _routine(self, name, real):
        gemm, size, matrix = _fortran_gemm(name), ctypes.sizeof(real), [c_void_p, c_int, c_longlong]

        @ctypes.CFUNCTYPE(c_int, c_void_p, *[c_int] * 5, POINTER(real), *matrix * 2, POINTER(real), *matrix, c_int)
        def routine(handle, ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, batch):
            self.calls.append(SimpleNamespace(transposes=(ta, tb), sizes=(m, n, k), batch=batch))
            if lda < (k if ta else m) or ldb < (n if tb else k) or ldc < m or (batch > 1 and sc == 0):
                return 7  # CUBLAS_STATUS_INVALID_VALUE
            m, n, k, lda, ldb, ldc = (ctypes.byref(c_int(x)) for x in (m, n, k, lda, ldb, ldc))
            ta, tb = ((b"N", b"T")[flag] for flag in (ta, tb))
            for i in range(batch):
                gemm(
                    ta, tb, m, n, k, alpha, a + i * sa * size, lda, b + i * sb * size, ldb, beta, c + i * sc * size, ldc
                )
            return 0

        return routine


class Strict(Simulator):
    def __init__(self, number, geometry=Simulator.geometry, *, has_blas=False):
        super().__init__(number)
        self.geometry, self.blas, self._cuda = geometry, CpuBlas(), Cuda()
        self.cublas = Cublas(self.blas) if has_blas else None

    def allocate(self, nbytes):
        memory = super().allocate(nbytes)
        memory.flat(np.dtype(np.uint8))._ary[:] = 255
        return memory

    def compile(self, kernel):
        text = kernel.text.replace("cuda.syncthreads()", "yield 0").replace("cuda.syncthreads_or(", "(yield ")
        return define(kernel._replace(text=text + "    yield from ()\n"), NAMES | {"cuda": self._cuda})

    def launcher(self, kernel, blocks, threads):
        return functools.partial(self._cuda.launch, self.compiled(kernel), kernel, blocks, threads)

"""Has Numba turn a kernel into LLVM IR, which needs nothing of Numba's or Python's to run."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

from numtape_kernels.library import intrinsics, lanes, language  # noqa: F401 (they register themselves)
from numtape_kernels.library.call import call_at, positions
from numtape_kernels.library.routine import Kernel
from numtape_kernels.scalar import DType, Failure

#: No array in a kernel owns its memory, so there are no references to count.
_COUNTING = re.compile(r"^.*call void @NRT_(in|de)cref\(.*$", re.MULTILINE)


def kernel_module(kernel: Kernel, dtype: DType) -> Any:
    """Its one public function is `kernel`, so that LLVM may drop whatever that does not reach."""
    function = entry(kernel, dtype)
    module = binding.parse_assembly(_COUNTING.sub("", function.inspect_llvm()))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != function.native_name:
            value.linkage = binding.Linkage.internal
    module.get_function(function.native_name).name = "kernel"
    return module


def entry(kernel: Kernel, dtype: DType) -> Any:
    """A `numba.cfunc` from the address of the words in `call.py` to the flags of a failure."""
    # A vector of bools would hold bits, where memory has bytes.
    element, invalid = np.uint8 if dtype.kind == "b" else dtype.type, int(Failure.INVALID)

    def run(words: int) -> None:
        position, stop = positions(words)
        while position < stop:
            call = call_at(words, position, stop, element)
            kernel(call)
            position += call.items

    with _compiling():
        while language.COMPILED:
            register_jitable(no_cfunc_wrapper=True, error_model="numpy")(language.COMPILED.pop())
        raises = _whether_it_raises(run)
        return numba.cfunc("int64(int64)")(lambda words: invalid * raises(words))


def _whether_it_raises(function: Callable[[int], None]) -> Any:
    """It reads the status of the call. From Python 3.12 on, a `try` would leave a path that needs Numba's runtime."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    (compiled,) = numba.njit("void(int64)", **options)(function).overloads.values()

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.add_linking_libs([compiled.library])
        return context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, arguments)[0].is_error

    return intrinsic(lambda _, words: (numba.boolean(numba.int64), generate))


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for debugging the user's own functions, and must not reach these."""
    with global_compiler_lock:
        was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = was_disabled

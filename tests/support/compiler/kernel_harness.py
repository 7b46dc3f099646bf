"""Runs scalar expressions natively, without the engine."""

import numpy as np

from numtape_kernels.cpu.executable import Executable
from numtape_kernels.nest import Access, Buffer, Nest, Store, whole_space
from numtape_kernels.program import Program


def compile_elementwise(body, *examples):
    """`body(*expressions)` as a function of contiguous 1-D arrays like `examples`."""
    shape = examples[0].shape
    extents, index = whole_space(shape)
    inputs = tuple(Buffer(example.dtype, shape, (1,)) for example in examples)
    value = body(*(Access(buffer, index).load() for buffer in inputs))
    output = Buffer(value.dtype, shape, (1,))
    nest = Nest(extents, (Store(Access(output, index), value),))
    executable = Executable(Program(inputs, (output,), {}, (nest,)), generic=True)

    def run(*arrays):
        assert [(a.shape, a.dtype) for a in arrays] == [(e.shape, e.dtype) for e in examples]
        result = np.empty(shape, output.dtype)
        assert not executable.run(*map(np.ascontiguousarray, arrays), result)
        return result

    return run


def run_elementwise(body, *arrays):
    return compile_elementwise(body, *arrays)(*arrays)

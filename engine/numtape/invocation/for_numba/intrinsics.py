"""The two ways from Numba's code into numtape's, and the way back for an exception."""

import sys
import threading
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from numtape.invocation.for_numba.frozen import Frozen
from numtape_kernels.cpu.table import Base
from numtape_kernels.scalar import Failure

_WORD = ir.IntType(64)

#: Each thread's last exception, on its way through Numba's frames.
_errors: dict[int, BaseException] = {}
#: The Python functions whose addresses are in machine code.
_CALLED: list[Any] = []


class Failed(Exception):
    """Numba raises only classes that it knows when it compiles. This one gives way to the real exception."""

    def __new__(cls, *args: object) -> "Failed":
        raise _errors.pop(threading.get_ident(), RuntimeError("a function that numtape compiled has failed"))


def natively(frozen: Frozen) -> Any:
    """`natively((*inputs, *results))` gives whether the run succeeded. As operands, the arrays outlive it."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        (kinds,) = signature.args
        bases = cgutils.alloca_once(builder, _WORD, size=Base.FIRST_ARRAY + len(kinds))
        for number, (kind, value) in enumerate(zip(kinds, cgutils.unpack_tuple(builder, operands[0]), strict=True)):
            if isinstance(kind, types.Array):
                data = context.make_array(kind)(context, builder, value).data
            else:
                data = cgutils.alloca_once_value(builder, context.get_value_as_data(builder, kind, value))
            builder.store(builder.ptrtoint(data, _WORD), cgutils.gep(builder, bases, Base.FIRST_ARRAY + number))
        enter, slot = (_address(context, builder, x) for x in (frozen.entrance.address, frozen.entrance.slot))
        enter = builder.bitcast(enter, ir.FunctionType(_WORD, [slot.type, bases.type]).as_pointer())
        failures = builder.call(enter, [slot, bases])
        is_interrupted = cgutils.is_true(builder, builder.and_(failures, _WORD(int(Failure.INTERRUPTED))))
        with cgutils.if_unlikely(builder, is_interrupted):
            context.call_conv.return_exc(builder)  # the signal handler's exception is set
        return cgutils.is_null(builder, failures)

    return intrinsic(lambda _, arrays: (types.boolean(arrays), generate))


def in_python(frozen: Frozen) -> Any:
    """`in_python(leaves, results)` gives whether `Frozen.run` succeeded. If not, the caller raises `Failed`."""

    def run(leaves: tuple[Any, ...], results: tuple[Any, ...]) -> bool:
        try:
            frozen.run(leaves, results)
        except BaseException as error:
            if sys._getframe().f_back is not None:
                _errors[threading.get_ident()] = error
                return False
            # Numba drops an exception in a worker of `prange`, and with it the worker's other iterations.
            sys.excepthook(type(error), error, error.__traceback__)
            for result in results:
                result.fill(float("nan") if result.dtype.kind == "f" else 0)
        return True

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        python = context.get_python_api(builder)
        gil, environment = python.gil_ensure(), context.get_env_manager(builder)
        boxes = []
        for kind, value in zip(signature.args, operands, strict=True):
            context.nrt.incref(builder, kind, value)  # boxing takes a reference away
            boxes.append(python.from_native_value(kind, value, environment))
        outcome = python.call_function_objargs(_address(context, builder, id(run)), boxes)
        has_succeeded = builder.icmp_unsigned("==", outcome, _address(context, builder, id(True)))
        for reference in (*boxes, outcome):
            python.decref(reference)
        python.gil_release(gil)
        return has_succeeded

    _CALLED.append(run)
    return intrinsic(lambda _, leaves, results: (types.boolean(leaves, results), generate))


def _address(context: Any, builder: object, address: int) -> Any:
    """Declared as one, so that Numba keeps the caller out of its disk cache."""
    return context.add_dynamic_addr(builder, address, info="numtape")

"""Teaches Numba the functions of `language.py` for memory and foreign code. Importing this imports Numba."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from numtape_kernels.library import language, symbols
from numtape_kernels.library.routine import ALIGNMENT

WORD, INT, BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)

#: `generate(context, builder, signature, *values)` writes the instructions of a call.
Generator = Callable[..., Any]


def defines(
    function: Any, signature_for: Callable[..., Any], patterns: Sequence[Any] = (types.VarArg(types.Any),)
) -> Callable[[Generator], Generator]:
    """`signature_for` takes the types of the arguments, and gives None for those that it leaves to others."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, args: Sequence[Any], keywords: object) -> Any:
            return signature_for(*args)

    def register(generate: Generator) -> Generator:
        infer_global(function, types.Function(Template))
        lower_builtin(function, *patterns)(lambda context, builder, sig, args: generate(context, builder, sig, *args))
        return generate

    return register


def fields(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array)


def new_array(context: Any, builder: Any, kind: Any, data: Any, shape: Sequence[Any], strides: Sequence[Any]) -> Any:
    """The strides are in bytes."""
    array = context.make_array(kind)(context, builder)
    data, itemsize = builder.bitcast(data, array.data.type), _itemsize(context, kind)
    context.populate_array(array, data=data, shape=list(shape), strides=list(strides), itemsize=itemsize, meminfo=None)
    return array._getvalue()


def _itemsize(context: Any, kind: Any) -> Any:
    return WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))


def _raise_if(context: Any, builder: Any, condition: Any) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, OverflowError)


def _extents(shape: Any) -> Any:
    return types.UniTuple(types.int64, len(shape))


def _array(shape: Any, dtype: Any) -> Any:
    """Of any layout, so that a function of arrays is compiled only once."""
    return types.Array(dtype.dtype, len(shape), "A")


@defines(language.view, lambda _, shape, __, dtype: _array(shape, dtype)(types.int64, *[_extents(shape)] * 2, dtype))
def _view(context: Any, builder: Any, signature: Any, address: Any, shape: Any, strides: Any, _: Any) -> Any:
    data, walks = (
        builder.inttoptr(address, BYTE.as_pointer()),
        (cgutils.unpack_tuple(builder, x) for x in (shape, strides)),
    )
    return new_array(context, builder, signature.return_type, data, *walks)


@defines(language.address_of, types.int64)
def _address_of(context: Any, builder: Any, signature: Any, array: Any) -> Any:
    return builder.ptrtoint(fields(context, builder, signature.args[0], array).data, WORD)


@defines(
    language.take,
    lambda scratch, shape, dtype: types.Tuple([_array(shape, dtype), scratch])(scratch, _extents(shape), dtype),
)
def _take(context: Any, builder: Any, signature: Any, scratch: Any, shape: Any, _: Any) -> Any:
    kind, rest = signature.return_type
    whole, extents = fields(context, builder, rest, scratch), cgutils.unpack_tuple(builder, shape)
    size, strides = _itemsize(context, kind), list[Any]()
    for extent in reversed(extents):
        size, strides = builder.mul(size, extent), [size, *strides]
    size = builder.and_(builder.add(size, WORD(ALIGNMENT - 1)), WORD(-ALIGNMENT))
    _raise_if(context, builder, builder.icmp_unsigned(">", size, whole.nitems))
    taken = new_array(context, builder, kind, whole.data, extents, strides)
    left = new_array(
        context, builder, rest, builder.gep(whole.data, [size]), [builder.sub(whole.nitems, size)], [WORD(1)]
    )
    return context.make_tuple(builder, signature.return_type, [taken, left])


def _widened(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else kind


@defines(language.foreign, lambda *arguments: types.int32(*map(_widened, arguments)))
def _foreign(context: Any, builder: Any, signature: Any, address: Any, *arguments: Any) -> Any:
    values = [
        fields(context, builder, kind, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args[1:], arguments, strict=True)
    ]
    prototype = ir.FunctionType(INT, [value.type for value in values])
    return builder.call(builder.inttoptr(address, prototype.as_pointer()), values)


def _integer() -> Any:
    return types.Integer.from_bitwidth(symbols.fortran_integer_bits())


@defines(language.fortran_integer, lambda: types.NumberClass(_integer())())
def _fortran_integer(context: Any, builder: Any, signature: Any) -> Any:
    return context.get_dummy_value()


def _fortran_signature(result: Any) -> Callable[..., Any]:
    """Numba tries again with a literal name if it gets None."""
    return lambda name, *rest: result(name, *map(_widened, rest)) if isinstance(name, types.StringLiteral) else None


def _call_fortran(context: Any, builder: Any, signature: Any, arguments: Sequence[Any], last: Sequence[Any]) -> None:
    def reference(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return fields(context, builder, kind, value).data
        if isinstance(kind, types.StringLiteral):
            value = BYTE(ord(kind.literal_value))
        elif isinstance(kind, types.UnicodeType):
            value = builder.load(cgutils.create_struct_proxy(kind)(context, builder, value).data)
        elif isinstance(kind, types.Integer):
            _raise_if(context, builder, builder.icmp_signed(">", value, WORD(_integer().maxval)))
            value = context.cast(builder, value, kind, _integer())
        return cgutils.alloca_once_value(builder, value)

    name = symbols.FORTRAN_PREFIX + signature.args[0].literal_value
    binding.add_symbol(name, symbols.fortran_routine(signature.args[0].literal_value))  # Numba links its own copy
    pointers = [builder.bitcast(x, BYTE.as_pointer()) for x in (*map(reference, signature.args[1:], arguments), *last)]
    prototype = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
    builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), pointers)


@defines(language.blas, _fortran_signature(types.none))
def _blas(context: Any, builder: Any, signature: Any, _: Any, *arguments: Any) -> Any:
    _call_fortran(context, builder, signature, arguments, [])
    return context.get_dummy_value()


@defines(language.lapack, _fortran_signature(types.int64))
def _lapack(context: Any, builder: Any, signature: Any, _: Any, *arguments: Any) -> Any:
    info = cgutils.alloca_once_value(builder, context.get_constant(_integer(), 0))
    _call_fortran(context, builder, signature, arguments, [info])
    return context.cast(builder, builder.load(info), _integer(), types.int64)

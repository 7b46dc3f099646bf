"""Teaches Numba the `Lanes` of `language.py`, as LLVM's vectors. Importing this imports Numba."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, models, register_model

from numtape_kernels.library import language
from numtape_kernels.library.intrinsics import INT, WORD, defines, fields, new_array
from numtape_kernels.library.language import LANES


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = types.unliteral(element)
        super().__init__(f"lanes({self.element})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number | types.Boolean) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


_MASK = Lanes(types.boolean)


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), LANES))


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, LANES)(None))


def _from_number(context: Any, builder: Any, source: Any, target: Lanes, value: Any) -> Any:
    return _spread(builder, context.cast(builder, value, source, target.element))


for _kind in (types.Number, types.Boolean, types.IntegerLiteral, types.BooleanLiteral):
    lower_cast(_kind, Lanes)(_from_number)


def _llvm(builder: Any, name: str, result: Any, *values: Any, on: Any, suffix: str = "") -> Any:
    """Call one of LLVM's intrinsics, in its version for the vector type `on`."""
    prototype = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{LANES}{on.element.intrinsic_name}{suffix}"
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


def _define(function: Any, count: int, generate: Callable[..., Any], result: Lanes | None = None) -> None:
    """`generate` takes the builder, the type of an element and the values."""

    def signature(*kinds: Any) -> Any:
        kind = next((kind for kind in kinds if isinstance(kind, Lanes)), None)
        return None if kind is None or len(kinds) != count else (result or kind)(*[kind] * count)

    defines(function, signature, [Lanes] * count)(
        lambda context, builder, signature, *values: generate(builder, signature.args[0].element, *values)
    )


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda builder, kind, *values: getattr(
        builder, for_floats if isinstance(kind, types.Float) else for_integers
    )(*values)


def _comparison(symbol: str) -> Callable[..., Any]:
    def generate(builder: Any, kind: Any, x: Any, y: Any) -> Any:
        if isinstance(kind, types.Float):
            return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, x, y)
        return (builder.icmp_signed if kind.signed else builder.icmp_unsigned)(symbol, x, y)

    return generate


def _function(name: str) -> Callable[..., Any]:
    return lambda builder, kind, x, *others: _llvm(builder, name, x.type, x, *others, on=x.type)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _define(getattr(operator, _form), 2, _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), 2, _comparison(_symbol), _MASK)
_define(operator.neg, 1, _instruction("fneg", "neg"))
_define(abs, 1, _function("fabs"))
_define(math.sqrt, 1, _function("sqrt"))
_define(math.copysign, 2, _function("copysign"))


def _where_signature(condition: Any, *choices: Any) -> Any:
    kind = next((kind for kind in choices if isinstance(kind, Lanes)), None) or Lanes(choices[0])
    return kind(_MASK, kind, kind)


@defines(language.where, _where_signature)
def _where(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    return builder.select(*values)


@defines(language.total, lambda lanes: lanes.element(lanes))
def _total(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    for distance in (LANES >> n for n in range(1, LANES.bit_length())):
        partners = ir.VectorType(INT, LANES)([lane ^ distance for lane in range(LANES)])
        lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes, partners))
    return builder.extract_element(lanes, INT(0))


@defines(language.bits, lambda condition: types.int64(_MASK))
def _bits(context: Any, builder: Any, signature: Any, condition: Any) -> Any:
    return builder.zext(builder.bitcast(condition, ir.IntType(LANES)), WORD)


@defines(language.lanes_of, lambda array: types.Array(Lanes(array.dtype), array.ndim - 1, "A", aligned=False)(array))
def _lanes_of(context: Any, builder: Any, signature: Any, array: Any) -> Any:
    numbers = fields(context, builder, signature.args[0], array)
    shape, strides = (cgutils.unpack_tuple(builder, x)[:-1] for x in (numbers.shape, numbers.strides))
    return new_array(context, builder, signature.return_type, numbers.data, shape, strides)


def _window(context: Any, builder: Any, kind: Any, vector: Any, start: Any) -> tuple[Any, Any, Any]:
    """The address of the element at `start`, its alignment, and which lanes from there lie inside the vector."""
    numbers = fields(context, builder, kind, vector)
    left = _spread(builder, builder.sub(builder.extract_value(numbers.shape, 0), start))
    is_inside = builder.icmp_signed("<", ir.VectorType(WORD, LANES)(list(range(LANES))), left)
    return builder.gep(numbers.data, [start]), INT(1), is_inside


@defines(language.load, lambda vector, start: Lanes(vector.dtype)(vector, types.int64))
def _load(context: Any, builder: Any, signature: Any, vector: Any, start: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    window = _window(context, builder, signature.args[0], vector, start)
    return _llvm(builder, "masked.load", kind, *window, kind(None), on=kind, suffix=".p0")


@defines(language.store, lambda vector, start, lanes: types.none(vector, types.int64, Lanes(vector.dtype)))
def _store(context: Any, builder: Any, signature: Any, vector: Any, start: Any, lanes: Any) -> Any:
    window = _window(context, builder, signature.args[0], vector, start)
    _llvm(builder, "masked.store", ir.VoidType(), lanes, *window, on=lanes.type, suffix=".p0")
    return context.get_dummy_value()

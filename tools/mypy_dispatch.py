"""A mypy plugin: NumPy hands a call that has a Tensor among its arguments to numtape, which returns Tensors.

NumPy's stubs cannot say so. By them, `np.exp(tensor)` is an ndarray.
"""

import functools
import importlib

from mypy.erasetype import erase_typevars
from mypy.nodes import ListExpr, StarExpr
from mypy.plugin import Plugin
from mypy.types import AnyType, Instance, TupleType, TypeOfAny, UnionType, get_proper_type

TENSOR = "numtape.array.tensor.Tensor"
OPERATORS = "call add sub mul truediv floordiv mod pow matmul and or xor lt le gt ge eq ne".split()  # noqa: SIM905
METHODS = tuple(f".__{name}__" for name in OPERATORS)
#: The stubs of these take only an ndarray, and no other array.
NARROW = (".moveaxis", ".take_along_axis", ".copyto")


def arrays_in(hint):
    """The Tensors in a type, which may be a union, a list or a tuple."""
    hint = get_proper_type(hint)
    if isinstance(hint, UnionType | TupleType):
        return [found for item in hint.items for found in arrays_in(item)]
    if not isinstance(hint, Instance):
        return []
    if hint.type.fullname in ("builtins.list", "builtins.tuple"):
        return arrays_in(hint.args[0])
    return [Instance(base, []) for base in hint.type.mro if base.fullname == TENSOR]


def replaced(hint, ours):
    """A result's type, with `ours` for each of NumPy's arrays and scalars in it."""
    hint = get_proper_type(hint)
    if isinstance(hint, UnionType):
        return UnionType.make_union(list(dict.fromkeys(replaced(item, ours) for item in hint.items)))
    if isinstance(hint, TupleType):
        return hint.copy_modified(items=[replaced(item, ours) for item in hint.items])
    if isinstance(hint, Instance) and hint.type.fullname in ("builtins.list", "builtins.tuple"):
        return hint.copy_modified(args=[replaced(hint.args[0], ours)])
    is_array = isinstance(hint, Instance) and any(map(hint.type.has_base, ("numpy.ndarray", "numpy.generic")))
    return ours if is_array or isinstance(hint, AnyType) else hint


def result_of(call):
    hints = [hint for group in call.arg_types for hint in group]
    # The type of a list with a Tensor and an ndarray shows neither.
    lists = [argument for group in call.args for argument in group if isinstance(argument, ListExpr)]
    hints += [call.api.get_expression_type(item) for x in lists for item in x.items if not isinstance(item, StarExpr)]
    found = [x for hint in hints for x in arrays_in(hint)]
    return replaced(call.default_return_type, found[0]) if found else call.default_return_type


def widened(call):
    signature, anything = call.default_signature, AnyType(TypeOfAny.special_form)
    return signature.copy_modified(
        arg_types=[anything for _ in signature.arg_types],
        ret_type=replaced(erase_typevars(signature.ret_type), anything),
        variables=[],
    )


@functools.cache
def dispatches(fullname):
    module, _, name = fullname.rpartition(".")
    try:
        return hasattr(getattr(importlib.import_module(module), name), "_implementation")
    except (ImportError, AttributeError):  # only the stubs have it
        return False


class Dispatch(Plugin):
    def get_function_signature_hook(self, fullname):
        return widened if fullname.startswith("numpy.") and fullname.endswith(NARROW) else None

    def get_function_hook(self, fullname):
        return result_of if fullname.startswith("numpy.") and dispatches(fullname) else None

    def get_method_hook(self, fullname):
        return result_of if fullname.startswith("numpy.") and fullname.endswith(METHODS) else None


def plugin(version):
    return Dispatch

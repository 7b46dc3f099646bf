"""Finds out from its machine code whether a function of Numba's only computes its results."""

import math
import re
from typing import Any

from llvmlite import binding

#: What Numba's code calls in order to compute, to allocate and to give up, apart from the functions of `math`.
_COMPUTES = re.compile(
    r"llvm\.|NRT_|npy_|__|numba_(?!.*(random|thread|parallel))|(mem(cpy|move|set|cmp)|f(max|min)f?|Py_FatalError)$"
)


def may_have_effects(dispatcher: Any, types: tuple[Any, ...]) -> bool:
    """Such as printing, drawing a number, starting threads, or calling foreign code.

    Reading a large global array counts too: Numba does not freeze it, so others may write into it between two calls.
    """
    if dispatcher.overloads[types].library.has_dynamic_globals:
        return True
    module = binding.parse_assembly(dispatcher.inspect_llvm(types))
    functions = {function.name: function for function in module.functions}
    left = [dispatcher.overloads[types].fndesc.mangled_name]
    seen = set(left)
    while left:
        name = left.pop()
        if _COMPUTES.match(name) or hasattr(math, name) or hasattr(math, name.removesuffix("f")):
            continue
        if name not in functions or functions[name].is_declaration:  # a call through a pointer has no such name
            return True
        calls = (x for block in functions[name].blocks for x in block.instructions if x.opcode == "call")
        left += (callees := {list(call.operands)[-1].name for call in calls} - seen)
        seen |= callees
    return False

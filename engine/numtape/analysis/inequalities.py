"""Linear forms over integer unknowns, and a proof that some inequalities between them cannot all hold."""

import math
from collections.abc import Hashable, Iterable
from typing import TypeAlias

#: The factor of each unknown, and under `ONE` the constant term.
Form: TypeAlias = dict[Hashable, int]
ONE = "one"

#: Elimination can square the number of inequalities at each step. Past this many, nothing is proved.
_MOST = 200


def combined(*terms: tuple[int, Form], plus: int = 0) -> Form:
    total: Form = {ONE: plus}
    for factor, form in terms:
        for unknown, multiple in form.items():
            total[unknown] = total.get(unknown, 0) + factor * multiple
    return {unknown: multiple for unknown, multiple in total.items() if multiple}


def contradict(forms: Iterable[Form]) -> bool:
    """True only if no integers make every form at least zero. This is Fourier-Motzkin elimination."""
    system = _strictest(forms)
    while len(system) <= _MOST:
        if any(form.keys() == {ONE} and form[ONE] < 0 for form in system):
            return True
        unknowns = {x: None for form in system for x in form if x != ONE}
        if not unknowns:
            return False
        sides = {x: ([f for f in system if f.get(x, 0) > 0], [f for f in system if f.get(x, 0) < 0]) for x in unknowns}
        x = min(sides, key=lambda x: math.prod(map(len, sides[x])))
        implied = [combined((-b[x], a), (a[x], b)) for a in sides[x][0] for b in sides[x][1]]
        system = _strictest([*(form for form in system if x not in form), *implied])
    return False


def _strictest(forms: Iterable[Form]) -> list[Form]:
    """Of those that differ only in their constants, one says it all."""
    found: dict[Hashable, Form] = {}
    for form in map(_tightened, forms):
        key = frozenset(term for term in form.items() if term[0] != ONE)
        if key not in found or form.get(ONE, 0) < found[key].get(ONE, 0):
            found[key] = form
    return list(found.values())


def _tightened(form: Form) -> Form:
    """For integers, `2 * i - 1 >= 0` is `i - 1 >= 0`."""
    divisor = math.gcd(*(multiple for x, multiple in form.items() if x != ONE)) or 1
    return {x: multiple // divisor for x, multiple in form.items()}

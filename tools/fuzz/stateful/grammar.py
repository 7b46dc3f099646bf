"""Templates by the hole that they fill. A program draws on `CORE` and a few `THEMES`, so that its lines interact.

| Hole | Is |
|---|---|
| `S`, `V`, `I`, `C`, `K` | A scalar, an array of three floats, an int, a condition, a key |
| `s`, `v`, `n` | A place that holds a scalar, an array or an int, and can be assigned |
| `do`, `change` | A statement of the function, and one of its caller between two calls |
| `block` | Some statements, on a line of their own. In a `loop`, `i` is the counter. |

Alternatives are separated by ` | `.
"""

CORE = {
    "S": "<s> | <s> | <s> | <s> | t | x[<index>] | x[<index>] | <float> | np.sum(<V>) | (<S> + <S>) | (<S> * <S>)"
    " | (<S> - <float>) | np.sin(<S>) | math.cos(<S>) | float(<S>) | 0.5 * <I> | <V>[<I> % 3] | max(<S>, <S>)"
    " | (<S> if <C> else <S>)",
    "V": "<v> | <v> | <v> | <v> | x | x | (<V> * <S>) | (<V> + <V>) | np.tanh(<V>) | <v>.copy() | <v>[::-1]",
    "I": "<n> | <n> | <n> | <digit> | (<I> + 1) | int(<C>)",
    "C": "(<S> > <float>) | (x[<index>] > 0) | (<s> < <S>) | (t > 0) | (<I> % 2 == 0) | (<n> < 2) | (not <C>)"
    " | (<C> and <C>) | (<C> or <C>)",
    "K": "0.5 | 1.0 | 1 | 0.5 * <I> | 0.5 * <I> | t",
    "s": "s | r",
    "v": "v | w",
    "n": "j",
    "do": "<s> = <S> | <s> = <S> | <s> += <S> | <s> += <S> | <s> *= <float> | <s> = <float> | <n> += 1 | <n> += 1"
    " | <n> = <I> | <v> = <V> | <v> = <V> | <v> += <V> | <v> *= <float> | <v>[<index>] = <S> | <v>[:] = <V>"
    " | <v>[<index>] += <S> | x[<index>] = <S> | <s>, <s> = <S>, <S>",
    "compound": "if <C>:\n<block> | if <C>:\n<block> | if <C>:\n<block>\nelse:\n<block>"
    " | if <C>:\n<block>\nelif <C>:\n<block> | if <C>:\n    return x[0] * <S>"
    " | for i in range(<trips>):\n<loop> | for i in range(<trips>):\n<loop> | for i in range(<I> % 5):\n<loop>"
    " | for i, r in enumerate(<V>):\n<loop> | for i in range(<trips>):\n<loop>\nelse:\n<block>"
    " | while (laps := laps + 1) < 5 and <C>:\n<block> | while laps < 4 and <C>:\n    laps += 1\n<block>",
    "change": "A[<index>] = <float> | A = <array>",
    "given": "A | A | A | B | <array> | <array>",
    "start": "<float> | 0.0 | 0 | t | x[<index>] | np.sum(x)",
    "fresh": "np.zeros(3) | np.ones(3) | x * 0.5 | x.copy() | x",
    "index": "0 | 1 | 2 | -1",
    "digit": "0 | 1 | 2 | 3",
    "trips": "0 | 2 | 4 | 5 | 6",
    "bool": "True | False",
    "float": "0.0 | 0.5 | 0.5 | 1.0 | -0.75 | 1.25 | -1.5 | 0.25 | 2.0",
    "effect": "pass | pass | self.n += 1 | self.n += 1 | log.append(self.n) | print('effect') | grid[0] += 0.5",
    "advance": "self.u = self.u + dt | self.u += dt | self.u[1:] = dt * self.u[:-1] | self._mass += dt",
    "object": "box | box | other",
    "list": "items | items | spare | [<float>, <float>]",
}

IN_LOOP = {"I": "i | i | i", "S": "0.25 * i", "C": "(i > 1)", "compound": "if <C>:\n    break | if <C>:\n    continue"}

_RAISING = {
    "risk": "math.sqrt(<S> + 0.1) | math.log(<S>) | math.acos(0.9 * <S>) | 1.0 / float(<S>) | 1.0 / t | 3 / <I>"
    " | (5 % <I>) | float(<S>) ** -1 | int(np.sqrt(<S> + 0.1)) | math.floor(np.log(<S> + 0.1)) | <V>[<I> + 1]"
    " | x[int(3 * x[0])] | min(math.exp(800 * <S>), 2.0) | (1.0, 2.0)[<I>] | round(1 / np.float64(t))"
    " | np.linalg.cholesky(np.diag(<V> + 1.1))[0, 0] | np.linalg.inv(np.diag([t, 1.0]))[1, 1]",
    "risky": "<s> = <risk> | <s> += <risk> | <s> = <risk> | <risk> | np.linalg.cholesky(np.diag(<V> + 1.1))"
    " | assert <C> | if <C>:\n    raise <error>('no')"
    " | with np.errstate(<state>):\n    <s> = np.log(<S> + 0.1)"
    " | with np.errstate(<state>):\n    <s> += np.sum(np.tanh(x / t))",
    "state": "all='raise' | all='raise' | divide='raise' | invalid='raise' | all='ignore'",
    "error": "ValueError | KeyError | ZeroDivisionError",
    "caught": "ValueError | ArithmeticError | (ValueError, ArithmeticError)"
    " | (ValueError, ArithmeticError, LookupError) | Exception | Exception",
    "try": "try:\n    <risky> | try:\n    <risky>\n<block> | try:\n<block>\n    <risky>",
}

THEMES = {
    "globals": {
        "s": "gain | gain",
        "v": "grid | grid",
        "n": "count | count",
        "C": "mode",
        "do": "mode = not mode | mode = <C> | gain = gain | mode = True",
        "change": "gain = <float> | count = <digit> | grid[<index>] = <float> | grid = <array> | mode = <bool>",
        "given": "grid",
    },
    "attributes": {
        "s": "box.a | box.a | box.b | other.a | Box.shared | box.shared",
        "v": "box.u | box.u | box.v | other.u",
        "n": "box.n | box.n",
        "C": "box.on",
        "do": "box.on = <bool> | box.on = <C> | box.a = box.a | box.u, box.v = box.v, box.u | box.b = 0 | box.n = 0"
        " | setattr(box, 'a', <S>)",
        "change": "box.a = <float> | box.b = <digit> | box.n = <digit> | box.on = <bool> | box.u[<index>] = <float>"
        " | box.u = <array> | box.v = box.u | other = box | box, other = other, box | Box.shared = <float>",
        "given": "box.u",
    },
    "deletion": {
        "S": "getattr(box, 'extra', <float>) | table.get('c', <S>) | vars(box).get('extra', 1.0)",
        "C": "hasattr(box, 'extra') | ('c' in table)",
        "do": "box.extra = <S> | box.extra = <S> | table['c'] = <S> | table.pop('c', None) | box.extra = 1.0"
        " | vars(box).pop('extra', None) | vars(box).update(extra=<S>)",
        "compound": "if hasattr(box, 'extra'):\n    del box.extra | if 'c' in table:\n    del table['c']"
        " | box.extra = <S>\n<do>\ndel box.extra | try:\n    <s> = box.extra\nexcept AttributeError:\n<block>"
        " | if <C>:\n    late = <S>\n<s> += late | r = <S>\nif <C>:\n    del r",
        "change": "box.extra = <float> | del box.extra | table['c'] = <float> | del table['c']",
    },
    "other objects": {
        "s": "space.a | slots.a | record.a | proxy.a",
        "v": "space.u | slots.u | record.u",
        "n": "space.n | proxy.n",
        "change": "space.a = <float> | slots.a = <float> | record.a = <float> | proxy.a = <float> | space.u *= 0.5"
        " | slots.u = <array> | record.u[0] = <float> | proxy.n = <digit>",
    },
    "properties": {
        "s": "body.mass | body.mass",
        "v": "body.u",
        "n": "body.n",
        "V": "body.advance(<S>)",
        "do": "body.advance(<S>) | body.advance(t)",
        "change": "body.mass = <float> | body.u = <array> | body.u[0] = <float> | body.n = 0",
    },
    "truth and indices": {
        "C": "bool(gate) | bool(gate) | (not gate)",
        "S": "<V>[cursor] | (1.0, 2.0, 4.0)[cursor] | np.sum(<V>[:cursor])",
        "n": "cursor.n",
        "do": "gate.on = <C> | <v>[cursor] = <S> | <s> = 1.5 if gate and <C> else <S>",
        "compound": "if gate:\n<block> | if gate:\n<block>\nelse:\n<block> | for i in range(cursor):\n<loop>",
        "change": "gate.on = not gate.on | cursor.n += 1",
    },
    "sequences of one's own": {
        "s": "shelf[<index>]",
        "S": "sum(shelf) | shelf[<I> % 3]",
        "I": "len(shelf)",
        "C": "(<S> in shelf) | bool(shelf)",
        "do": "shelf.data.append(<S>) | s, r, *_ = shelf",
        "compound": "for i, r in enumerate(shelf):\n<loop> | if shelf:\n<block>",
        "change": "shelf[<index>] = <float> | shelf.data.append(<float>) | shelf.data = [<float>, 1.0, <float>]",
    },
    "operators": {
        "s": "meter.total",
        "S": "meter(<S>) | (meter * <S>)",
        "C": "(meter < <S>)",
        "do": "meter(<S>) | alias = meter\nalias += <S>",
        "change": "meter.total = <float> | meter(<float>)",
    },
    "context managers": {
        **_RAISING,
        "I": "scope.depth | scope.n",
        "s": "gain",
        "compound": "with scope:\n<block> | with scope:\n<block>\n    <risky> | with Restored(<v>):\n<block>"
        " | with Restored(v):\n    v *= <S>\n    <s> += v[0] | with scaled(<S>):\n<block>\n    s += gain"
        " | with contextlib.suppress(ValueError, ArithmeticError):\n    <risky>\n<block>",
        "change": "gain = <float> | scope.n = <digit>",
    },
    "closures": {
        "S": "accumulate(<S>) | remember(<S>) | next(steps(<S>)) | sum(steps(<S>)) | (lambda: <S>)()",
        "I": "next(ticket)",
        "do": "accumulate(<S>) | remember(<S>)",
        "compound": "for i, r in enumerate(steps(<S>)):\n<loop>",
        "change": "accumulate(<float>) | remember(<float>) | next(ticket) | count = 0",
    },
    "lists": {
        "s": "items[0] | items[-1]",
        "v": "saved[0] | saved[-1]",
        "S": "sum(items) | items[<I> % 2] | items.pop() | sum([z * t for z in items]) | max(items)",
        "I": "len(items) | len(log)",
        "C": "bool(log)",
        "do": "items.append(<S>) | items.append(<S>) | log.append(<I>) | log.append((<I>, <S>)) | saved.append(<V>)"
        " | items.insert(0, <S>) | items.extend([<S>, 1.0]) | del items[0] | items.reverse() | log.clear()"
        " | items[:2] = [<S>, <S>] | items.sort() | alias = items\nalias += [<S>]",
        "compound": "for i, r in enumerate(items[:4]):\n<loop>",
        "change": "items.append(<float>) | items[0] = <float> | items = [<float>, <float>, 1.0] | log.clear()"
        " | saved[-1][0] = <float> | saved.append(A) | log.append(1)",
    },
    "dicts": {
        "s": "table['a'] | table['b'] | totals[<I> % 2]",
        "v": "table['u']",
        "n": "table['n'] | votes['a'] | votes[<I> % 2]",
        "S": "table.setdefault('c', <S>) | table.pop('c', <float>) | sum(totals.values())",
        "I": "len(table)",
        "do": "table.update(a=<S>) | table.update({'c': <S>, 'n': <I>}) | table.setdefault('c', <S>) | totals.clear()"
        " | table['a'] = table.pop('a') | votes.update('ab') | table['a'] = table['a']",
        "change": "table['a'] = <float> | table['n'] = <digit> | table['u'][0] = <float> | table.pop('c', None)"
        " | table = dict(table) | totals[0] = <float> | votes.clear() | table['u'] = A",
    },
    "keys, sets and deques": {
        "s": "queue[0] | queue[-1]",
        "S": "memo.get(<K>, <float>) | memo.get(<K>, <S>) | memo.setdefault(<K>, <S>) | sum(queue) | queue.popleft()",
        "I": "len(seen) | len(memo) | len(queue)",
        "C": "(<K> in seen) | (<K> in memo) | (<K> not in (0.5, 1.0))",
        "do": "memo[<K>] = <S> | seen.add(<K>) | seen.discard(<K>) | memo.pop(<K>, None) | queue.append(<S>)"
        " | queue.append(<S>) | queue.appendleft(<S>) | queue.rotate() | seen.update([<I>, 2])",
        "change": "memo[<float>] = <float> | memo.clear() | seen.add(<float>) | seen.clear() | queue.append(<float>)",
    },
    "caches": {
        "v": "field.u",
        "S": "field.energy() | field.energy() | model.loss(x) | model.loss(<V>) | weight(<I> % 3) | wave(t)"
        " | wave(0.5)",
        "V": "field.double | basis(<I> % 2)",
        "do": "field._energy = None | field._energy = None | vars(field).pop('double', None) | weight.cache_clear()"
        " | basis(0)[<index>] += <float>",
        "compound": "if j not in memo:\n    memo[j] = <S>\n<s> += memo[j]",
        "change": "field._energy = None | field.energy() | field.u = <array> | field.u[0] = <float> | del field.double"
        " | gain = <float> | weight.cache_clear() | weight(1) | basis(0)[1] = <float> | memo.clear() | model.loss(A)",
    },
    "aliases": {
        "v": "box.u | box.v | saved[0]",
        "V": "left | middle | A | wide[::2] | np.asarray(<v>) | <v>[:]",
        "C": "(<v> is <v>) | (x is box.u) | (x is A) | (<v> is not x) | (box is other)",
        "S": "float(zero_d) | tally[<index>] * 0.5",
        "do": "<v> = x | <v> = x[::-1] | <v> = <v> | box.u = box.v = <V> | <v> = wide[1:4] | left[:] = <V> | x *= 0.5"
        " | middle[0] += <S> | A[<index>] = <S> | np.add(<V>, <S>, out=<v>) | <v>.fill(<S>) | zero_d[...] = <S>"
        " | tally[<I> % 3] += 1",
        "change": "box.u = A | box.v = box.u | box.u = <array> | box.v = A[::-1] | wide[2] = <float> | other = box"
        " | saved[0] = box.u | box.u[0] = <float> | zero_d[...] = <float> | box.v[1] = <float>",
        "given": "box.u | box.u | box.v | left | middle | A[::-1]",
    },
    "printing": {
        "do": "print('here') | print(<I>) | print('s', <S>) | print(f\"{<S> + 0.0001:.2f}\") | print(<C>) | print(<V>)"
        " | log.append('%.2f' % (<S> + 0.0001))",
    },
    "exceptions": {
        **_RAISING,
        "do": "<risky>",
        "compound": "<try>\nexcept <caught>:\n<block> | <try>\nexcept <caught>:\n<block>"
        " | <try>\nexcept <caught>:\n<block>\nelse:\n<block> | <try>\nfinally:\n<block>"
        " | <try>\nexcept <caught>:\n<block>\nfinally:\n<block> | <try>\nexcept <caught>:\n<block>\n    raise"
        " | <try>\nexcept <caught>:\n    return x[1] * <S>"
        " | <try>\nexcept <caught> as error:\n    raise RuntimeError('no') from error",
    },
}

#: These name what only `f` can see: its further parameters, its closure and its helper.
THEMES_OF_F = {
    "two arrays": {
        "V": "y | y",
        "C": "(x is y) | (y is not <v>)",
        "do": "y[<index>] = <S> | y += <V> | x *= 0.5 | <v> = y",
        "change": "B = A | B = A[::-1] | B = <array>",
    },
    "object arguments": {
        "s": "p.a | p.a | box.a | q[0]",
        "v": "p.u | box.u",
        "n": "p.n | box.n",
        "I": "k | k | len(q) | len(items)",
        "C": "(p is box) | (q is items)",
        "do": "q.append(<S>) | items[0] = <S>",
        "change": "box.a = <float> | other.u[0] = <float> | other = box | box.n = <digit> | items.append(<float>)",
    },
    "nonlocal": {"s": "level | level | level", "do": "level = level", "change": "set_level(<float>)"},
    "helper": {"S": "helper(<V>, <S>) | helper(x, t)", "do": "helper(<v>, t) | s += helper(x, <S>)"},
}

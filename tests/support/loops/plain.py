"""The control-flow constructs in plain Python: what they mean, with no loop node and no tracing."""

import numpy as np


def _map(f, *trees):
    first = trees[0]
    if isinstance(first, dict):
        return {key: _map(f, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, tuple | list):
        return type(first)(_map(f, *parts) for parts in zip(*trees, strict=True))
    return None if first is None else f(*trees)


def _copied(tree):
    return _map(lambda x: x.copy() if hasattr(x, "copy") else x, tree)


def fori_loop(lower, upper, body, init, checkpoint=False):
    for i in range(lower, upper):
        init = body(i, _copied(init))
    return _copied(init)


def scan(body, init, xs=None, length=None, checkpoint=False):
    lengths = [length]
    _map(lambda x: lengths.append(len(x)), xs)
    ys = []
    for i in range(lengths[-1]):
        init, y = body(_copied(init), _map(lambda x, i=i: x[i], xs))
        ys.append(_copied(y))
    return _copied(init), _map(lambda *column: np.stack(column), *ys)


def while_loop(cond, body, init):
    while cond(init):
        init = body(_copied(init))
    return _copied(init)


def cond(pred, if_true, if_false, *operands):
    return _copied((if_true if pred else if_false)(*_copied(operands)))


def checkpoint(f):
    return lambda *args: _copied(f(*_copied(args)))

"""Small pandas programs of three parameters. Each gives a number, an array or a table."""

import math

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

rng = np.random.default_rng(0)
N = 12
df = pd.DataFrame(
    {
        "a": rng.normal(size=N),
        "b": rng.uniform(1, 2, N),
        "y": rng.normal(size=N),
        "n": rng.integers(1, 5, N),
        "g": list("uvwuvwuuuuuv"),
        "k": [2, 0, 1, 1, 0, 2, 2, 2, 0, 1, 0, 2],
    },
    index=rng.permutation(N) + 3,
)
df.loc[[5, 9], "y"] = np.nan
a, b, y = df.a.copy(), df.b.copy(), df.y.copy()
wide = df[["a", "b", "y"]]
other = pd.Series(rng.normal(size=8), index=[20, 4, 3, 7, 5, 11, 30, 8], name="other")
dated = pd.Series(y.to_numpy() + 5, pd.Timestamp("2020-01-25") + pd.to_timedelta(np.arange(N) ** 1.3, "D").round("D"))
nullable = y.astype("Float64")
ordered = pd.Series(rng.normal(size=N))
MATRIX = rng.normal(size=(N, N))


def r(p):
    return y - p[0] - p[1] * a * np.exp(p[2] * b)


def frame(p):
    return df.assign(r=r(p), s=p[2] * b + p[0] * a)


def new_columns(p):
    d = df.copy()
    d["fit"] = p[0] + p[1] * d.a
    d["raw"] = p[2] * d["b"].to_numpy()
    d["level"] = p[0]
    d["fit"] += d.raw
    d.a = d.a * p[1]
    d[["c", "d"]] = np.outer(b, p[:2])
    d.insert(0, "e", p[1] * b.values)
    return d.drop(columns="g")


def stores_by_label(p):
    s = y.copy()
    s[4] = p[0]
    s.loc[[7, 3]] = p[1:]
    s.iloc[-1] = p[2] ** 2
    s.loc[99] = p[1]
    s[s.index > 12] = p[0] * 2
    s.loc[b.index[b > 1.7]] = p[2] * b
    return s


def stores_into_a_frame(p):
    d = df.copy()
    d.loc[d.g == "u", "a"] = p[0]
    d.loc[d.g == "v", "new"] = p[1] * d.b
    d.iloc[2, 1] = p[2]
    d.at[4, "y"] = p[0] * p[1]
    d.loc[d.k == 0, "b"] *= p[2]
    return d[["a", "b", "y", "new"]]


def fills_an_empty_frame(p):
    d = pd.DataFrame(index=range(3), columns=["u", "v"], dtype=float)
    for i in range(3):
        d.loc[i] = [p[0] * i, p[1] ** i]
    return d


def stores_under_a_mask(p):
    s, d = r(p), frame(p)
    s[s < 0] = 0.1 * p[0]
    s[s > 1] *= p[1]
    s.loc[s > 0.5] = p[2] * b
    d.loc[d.r > 0, "s"] = 0.0
    return s + d.s


def copies_are_independent(p):
    s = r(p)
    kept, part, alias, values = s.copy(), s.iloc[:4], s, s.to_numpy(copy=True)
    s.iloc[0] = 7.0
    s += p[0]
    values[1] = 3.0
    return kept + alias + part.sum() + values


def in_place_methods(p):
    s, t = r(p), y.copy()
    s.fillna(p[0], inplace=True)
    t.fillna(p[1], inplace=True)
    t -= p[2] * other
    return s + t


def meets_plain_arrays(p):
    out, total = np.zeros(N), np.zeros(3)
    out[:] = r(p).fillna(0)
    out[r(p) > 0] = 1.0
    np.add.at(total, df.k, p[0] * a)
    summed = np.ones(N)
    summed += p[1] * y
    return out.sum() + total @ p + summed.sum() + b.values[r(p) > 0].sum()


def loop_carries(p):
    s, total = a, 0
    for _ in range(50):
        s = s + 0.01 * np.sin(p[0] * s) * b
        total = total + p[1] * s
    return total.std() + (s - other).sum()


def loop_updates(p):
    s = r(p)
    alias, before = s, s.copy()
    for _ in range(50):
        s -= 0.01 * p[0] * s
    return alias + before


def loop_recurs(p):
    s = p[0] * ordered
    for i in range(1, N):
        s.iloc[i] = p[1] * s.iloc[i - 1] + ordered[i] + s[i] + a.iloc[i]
    return s


def loop_reads(p):
    s, total = p[0] * a, 0.0
    for value, weight in zip(s, p[1] * b, strict=True):
        total = 0.9 * total + value * weight
    for i in range(N - 3):
        total = total + s.iloc[i : i + 3].std()
    return total


def loop_spares_the_frame(p):
    d = frame(p)
    s = d["s"]
    for _ in range(20):
        s -= 0.01 * p[0] * s
    return d.s + 2 * s


def loop_fills_a_frame(p):
    d = pd.DataFrame({"x": ordered, "z": 0.0})
    for i in range(1, N):
        d.loc[i, "z"] = p[0] * d.loc[i - 1, "z"] + d.loc[i, "x"]
    return d


def loop_of_traced_length(p):
    s = p[0] * b
    while s.sum() < 100:
        s = s * (1 + p[1])
    return s


def branch_updates(p):
    s = alias = r(p)
    if p[0] > 0:
        s += p[1]
    if p[0] < 0:
        s.iloc[0] = 3.0
    return alias


def takes_a_written_array(p):
    powers = np.zeros(N)
    for i in range(N):
        powers[i] = p[0] ** i
    s = pd.Series(powers, index=a.index, copy=True)
    powers[0] = 5.0
    return s + (y - powers) + df.assign(c=powers).c


def loop_over_groups(p):
    return sum((group.r**2).mean() * len(group) for _, group in frame(p).groupby("g"))


def loop_over_rows(p):
    return sum(row.s * row.b for row in frame(p).itertuples())


def loop_over_iterrows(p):
    return sum(row["s"] * row["b"] for _, row in frame(p).iterrows())


def branch(p):
    s = r(p)
    if s.mean() > 0:  # noqa: SIM108 (the statement is what is tested)
        s = s * p[0]
    else:
        s = s - p[1]
    return s


def writes_by_out(p):
    s = alias = p[0] * a
    for _ in range(20):
        np.sin(p[1] * s + b, out=s)
    return alias


def drops_the_worst(p):
    s = p[0] * ordered + p[1] * ordered**2
    s[np.argmax(s)] = 0.0
    s[np.argsort(s)[:3]] = p[2]
    return s


def branch_renames(p):
    return p[0] * a if p[0] > 0 else p[1] * b


def branch_keeps_an_alias(p):
    s = alias = r(p)
    if p[0] > 0:
        s = 2 * s
    s += p[1]
    return s + alias


def softened(value):
    return math.log1p(math.exp(value))


#: These compile.
COMPILED = {
    "alignment": lambda p: p[0] * a + other * p[1],
    "alignment of a plain left side": lambda p: other / (p[0] * b) + b ** (p[1] * other),
    "duplicate labels": lambda p: p[0] * a.set_axis(df.g) - pd.Series({"v": 1.0, "u": 2.0}),
    "levels": lambda p: (p[0] * a.set_axis([df.g, df.k])).mul(pd.Series({"v": 1.0, "u": 2.0}), level=0).loc["u"],
    "ufuncs": lambda p: np.maximum(r(p), other) + np.hypot(b, p[0]) + special.expit(r(p)) + abs(-r(p)),
    "array beside": lambda p: b.values * r(p) - p[0] * np.arange(N) + y,
    "methods for operators": lambda p: r(p).add(other, fill_value=0).mul(p[0]).rsub(1).pow(2) + b.div(p[1]),
    "subscripts": lambda p: r(p)[4] + r(p).loc[7] + r(p).iloc[1] + r(p).at[3] + r(p)[[8, 3]] + r(p).iloc[2:].sum(),
    "plain mask": lambda p: r(p)[df.g == "u"] + r(p).loc[b > 1.2],
    "reindex": lambda p: r(p).reindex(other.index) + r(p).reindex(other.index, fill_value=p[0]),
    "rearranged": lambda p: r(p).sort_index().head(9).drop(4).reset_index(drop=True).rename("z")[::-1],
    "lookup": lambda p: df.g.map(pd.Series(p, ["w", "u", "v"])) + df.k.map({0: p[0], 1: p[1], 2: 1.0}),
    "lookup of categories": lambda p: df.g.astype("category").map({"u": p[0], "v": p[1], "w": p[2]}).astype(float),
    "lookup in an array": lambda p: y - p[df.k] - p[df.g.astype("category").cat.codes],
    "map": lambda p: y.map(lambda v: p[0] * v**2).sum() + r(p).apply(softened) + (p[1] * a).map(math.sin),
    "apply along rows": lambda p: df.apply(lambda row: row.y - p[0] * row["a"], axis=1),
    "apply along columns": lambda p: (wide * p).apply(lambda column: column.std()) + (wide * p).apply(np.exp),
    "shift": lambda p: r(p).shift(2) + r(p).shift(-1, fill_value=0.0) + b.shift(fill_value=p[0]),
    "diff": lambda p: r(p).diff() + r(p).diff(-2) + (b + p[0]).pct_change(),
    "fill": lambda p: r(p).fillna(0) + r(p).ffill() + r(p).shift(3).bfill(limit=1) + y.fillna(p[0]),
    "fill from a Series": lambda p: r(p).fillna(other) + r(p).combine_first(other),
    "where": lambda p: r(p).where(r(p) > 0, p[0]) + r(p).mask(b > 1.5) + a.where(r(p) < 0, p[1] * other),
    "clip": lambda p: r(p).clip(-0.5, p[0]) + a.clip(upper=p[1]) + np.clip(a, -p[0], 1) + r(p).clip(lower=other),
    "logic": lambda p: ((r(p) > 0) & (b < 1.8) | ~r(p).between(-1, 1)) * p[0] + r(p).isna().sum() + r(p).count(),
    "by keyword": lambda p: [np.sum(a=r(p)), np.mean(a=r(p)), np.max(a=r(p)), np.cumsum(a=r(p))],
    "running": lambda p: r(p).cumsum() + r(p).cumprod() + r(p).cummax() + r(p).cummin() + np.cumsum(r(p)),
    "sums": lambda p: [(r(p) ** 2).sum(), r(p).mean(), r(p).prod(), r(p).sum(skipna=False), r(p).sum(min_count=11)],
    "spreads": lambda p: [r(p).std(), r(p).var(ddof=0), r(p).sem(), r(p).skew(), r(p).kurt(), r(p).abs().max()],
    "order": lambda p: [r(p).min(), r(p).median(), r(p).quantile(0.3), r(p).quantile([0.1, 0.8]).loc[0.8]],
    "NumPy's reductions": lambda p: [f(r(p)) for f in (np.sum, np.mean, np.std, np.var, np.max, np.nansum, np.prod)],
    "nothing left": lambda p: [f(r(p) * np.nan) for f in (np.sum, np.mean, np.std, np.max)] + [p[0]],
    "Python's reductions": lambda p: [sum(p[0] * a), max(p[1] * a), len(r(p)), sum([r(p), a]).sum(), sum(r(p))],
    "pairs": lambda p: [r(p).corr(a), b.cov(r(p)), r(p).autocorr(), y.corr(p[0] * other + other**2)],
    "as an array": lambda p: [
        *((p[0] * a).values.std(), (p[1] * a).to_numpy().var(), np.asarray(p[2] * a)[0], r(p).values.sum()),
        *(np.array(p[0] * a).std(), np.zeros(1, r(p).dtype)[0], (p[0] * a).tolist()[1], r(p).astype(float).std()),
    ],
    "in memory order": lambda p: [
        *((wide * p).values.ravel("K"), np.ravel((wide * p).T, "K"), np.ravel(frame(p)[["r", "a"]], "A")),
        pd.DataFrame(np.outer(b, p)).to_numpy().flatten("K"),
    ],
    "NumPy's functions": lambda p: [
        *(np.where(r(p) > 0, r(p), other.sum()).std(), np.linalg.norm(p[0] * a), np.diff(p[1] * a)[0]),
        *(np.average(p[0] * a, weights=b), np.polyval(p, y).sum(), np.column_stack([a, p[0] * b]).std()),
        *(np.median(p[0] * a), np.interp(0.1, a.sort_values(), p[0] * b), np.mean([p[0] * a, b])),
    ],
    "SciPy": lambda p: [stats.norm.logpdf(b, p[0] * a, p[1]).std(), special.logsumexp(p[0] * a)],
    "products": lambda p: [
        *((p[0] * a) @ b.sort_index(), b.sort_index() @ (p[0] * a), (p[1] * a).dot(b.values), b.dot(p[0] * a)),
        *(np.dot(p[0] * a, b.sort_index()), (MATRIX @ (p[0] * a)).std(), (sparse.csr_array(MATRIX) @ (p[0] * a))[0]),
    ],
    "frame by vector": lambda p: wide @ p + wide.dot(p**2) + wide @ pd.Series(p, ["y", "a", "b"]),
    "frame by matrix": lambda p: (wide @ np.outer(p, p)).sum() + ((p[0] * a) @ wide.fillna(0)).values,
    "traced mask": lambda p: [
        *(r(p)[r(p) > 0].std(), r(p).loc[r(p) < 0].mean(), np.sum(r(p)[~(r(p) > 0)] ** 2), len(r(p)[r(p) > 0])),
        *(y[r(p) > 0].sum(), df.loc[r(p) > 0, "b"].var(), r(p)[r(p) > 0].values.std(), r(p)[r(p) > 99].mean()),
        (r(p)[r(p) > 0] * b[r(p) > 0]).median(),
    ],
    "positions of extremes": lambda p: [r(p).iloc[r(p).argmax()], b.values[np.argmin(r(p))], r(p).argsort()],
    "traced positions": lambda p: [
        *(r(p).iloc[np.argsort(r(p))][:4].sum(), (p[0] * ordered)[np.flatnonzero(r(p) > 0)].std()),
        *(ordered[np.where(r(p) < 0)[0]].sum(), sum(r(p)[r(p) > 0]), r(p)[r(p) > 0].round(1).T.sum()),
    ],
    "NumPy's functions of ufuncs": lambda p: [np.fix(3 * r(p)) * p[0], np.isposinf(r(p)), np.ptp(wide * p, axis=0)],
    "NumPy's helpers": lambda p: [np.c_[p[0] * a, b], np.vectorize(softened)(p[1] * a), np.vecdot(p[0] * a, b[::-1])],
    "NumPy's functions that align": lambda p: [
        *(np.clip(a, p[0] * a[::-1], None), np.clip(r(p), -1, (p[1] * b)[::-1])),
        *(np.linalg.matmul(a, (p[0] * b)[::-1]), np.linalg.vecdot(p[0] * a, b[::-1])),
    ],
    "dtypes": lambda p: p[0] * (frame(p).dtypes == "float64").sum() + p[1] * ((p[0] * nullable).dtype == "Float64"),
    "integers by zero": lambda p: [((r(p) > 0) + df.n) % df.k * p[0], df.n // (1 + (r(p) > 0)) * p[1]],
    "dropna": lambda p: [r(p).dropna().std(), np.mean(r(p).diff().dropna().to_numpy() ** 2), r(p).dropna().size],
    "groups": lambda p: [getattr(r(p).groupby(df.g), name)() for name in ("sum", "mean", "std", "var", "min", "last")],
    "groups with gaps": lambda p: r(p).groupby(df.g.where(b > 1.2)).median() + r(p).groupby(df.g).prod(),
    "transform": lambda p: (
        r(p).groupby(df.g).transform("mean") + r(p).groupby(df.k).cumsum() + r(p).groupby(df.k).diff()
    ),
    "transform by a function": lambda p: r(p).groupby(df.g).transform(lambda s: s - s.mean()),
    "aggregate": lambda p: frame(p).groupby("g").agg(m=("r", "mean"), q=("s", lambda s: (s**2).sum()), n=("a", "size")),
    "groups of a frame": lambda p: frame(p).groupby(["g", "k"])[["r", "s", "a"]].sum(),
    "apply to groups": lambda p: df.groupby("g")[["a", "y"]].apply(lambda d: ((d.y - p[0] * d.a) ** 2).mean()),
    "apply that gives rows": lambda p: df.groupby("g")[["a"]].apply(
        lambda d: pd.Series({"u": d.a.sum() * p[0], "v": 1})
    ),
    "replace": lambda p: (r(p) + np.where(df.k > 0, 0, np.inf)).replace([np.inf, -np.inf], np.nan),
    "rolling a function": lambda p: r(p).rolling(3, min_periods=2).apply(lambda window: (window**2).sum()),
    "class": lambda p: p[0] * (type(r(p)) is pd.Series) * isinstance(r(p)[r(p) > 0], pd.Series),
    "resample": lambda p: (p[0] * dated).resample("W").mean() + (p[1] * dated).loc["2020-02"].sum(),
    "rolling": lambda p: r(p).rolling(3).mean() + r(p).rolling(4, min_periods=2, center=True).std(),
    "rolling by time": lambda p: (p[0] * dated).rolling("5D").sum() + (p[1] * dated).rolling(3, min_periods=1).max(),
    "rolling pairs": lambda p: r(p).rolling(5, min_periods=3).corr(b) + r(p).rolling(3).count(),
    "expanding": lambda p: r(p).expanding().mean() + r(p).expanding(3).std() + r(p).expanding().max(),
    "ewm": lambda p: r(p).ewm(span=4).mean() + r(p).shift().ewm(alpha=0.3, adjust=False).mean() + r(p).ewm(2).std(),
    "ewm by its rate": lambda p: y.ewm(alpha=p[0]).mean() + y.ewm(halflife=p[1], ignore_na=True).mean(),
    "frame arithmetic": lambda p: (wide * p + p[0]) ** 2 - np.exp(wide / p[1]) + wide.sub(r(p), axis=0),
    "frame and Series": lambda p: wide * pd.Series(p, ["y", "z", "a"]) - (wide * p).mean(),
    "frame reductions": lambda p: [(wide * p).sum(axis=1).std(), (wide * p).std().sum(), np.mean(wide * p)],
    "mixed frame reductions": lambda p: frame(p).mean(numeric_only=True),
    "frame values": lambda p: frame(p)[["s", "a"]].to_numpy().std(0) + np.asarray(wide * p)[0, :2],
    "frame methods": lambda p: (wide * p).diff().fillna(0).cumsum().clip(lower=-1).abs().T.iloc[1:],
    "frame masks": lambda p: (wide * p)[wide * p > 0.1] + wide.fillna({"y": p[0]}),
    "frame pairs": lambda p: (wide * p + p[0] * wide**2).corr() + (wide * p).cov(),
    "frame rows": lambda p: frame(p).loc[4, "s"] + frame(p)[["r", "s"]].iloc[0] + frame(p)[df.k > 0].r.sum(),
    "assign": lambda p: df.assign(u=p[0], v=p[1] * b.values, w=lambda d: d.u * d.v.values + d.y)[["u", "v", "w"]],
    "constructors": lambda p: pd.DataFrame({"u": p[0] * a.values, "v": p[1], "w": b}) + pd.Series({"u": p[2], "w": 1}),
    "constructors of rows": lambda p: (
        pd.DataFrame(np.outer(p, p), columns=list("uvw")) + pd.Series([p[0], 2], ["u", "w"])
    ),
    "records": lambda p: pd.DataFrame([{"u": p[0] * i, "v": p[1]} for i in range(3)]),
    "concat": lambda p: pd.concat([pd.concat([r(p), other], axis=1).sum(axis=1), a]),
    "merge": lambda p: df.merge(pd.DataFrame({"g": ["u", "w"], "e": p[:2]}), on="g", how="left").e,
    "unstack": lambda p: frame(p).groupby(["g", "k"]).s.mean().unstack(),
    "nullable": lambda p: [((nullable - p[0] * a) ** 2).sum(), (p[1] * nullable).values.mean()],
    "nullable integers": lambda p: (p[0] * df.n.astype("Int64").where(b > 1.3)).std(),
    "integers": lambda p: df.n * p[0] + p[1] ** df.n + (df.k == 1) * p[2],
    "complex": lambda p: np.abs(1 / (p[0] + 1j * p[1] * b) - y).std(),
} | {
    f.__name__: f
    for f in (
        *(new_columns, stores_by_label, stores_into_a_frame, fills_an_empty_frame, stores_under_a_mask),
        *(copies_are_independent, in_place_methods, meets_plain_arrays, branch, writes_by_out, drops_the_worst),
        *(loop_spares_the_frame, loop_fills_a_frame, loop_of_traced_length, branch_updates, takes_a_written_array),
        *(loop_carries, loop_updates, loop_recurs, loop_reads, loop_over_groups, loop_over_rows),
    )
}

#: In these the labels of a result depend on the values.
EAGER = {
    "sorted": lambda p: r(p).sort_values().iloc[:3] + r(p).nlargest(9),
    "best label": lambda p: r(p)[r(p).idxmax()] + r(p).rank() + r(p).argmin(),
    "rows that are chosen": lambda p: r(p)[r(p) > 0] + b,
    "rows of a frame": lambda p: frame(p)[r(p) > 0].dropna().sort_values("s").s.cumsum(),
    "groups by value": lambda p: r(p).groupby(r(p) > 0).mean() + r(p).groupby(df.g).rank().sum(),
    "counted groups": lambda p: r(p).groupby(df.g).agg(["sum", "count"]),
    "interpolate": lambda p: r(p).interpolate() + (p[0] * dated).interpolate("time").values,
    "comparison with NA": lambda p: (~(p[0] * nullable > 0)).mean() * p[1],
    "pivot table": lambda p: frame(p).pivot_table("s", "g", "k"),
    "iterrows": loop_over_iterrows,
    "a name that depends on the path": branch_renames,
    "an alias that depends on the path": branch_keeps_an_alias,
}

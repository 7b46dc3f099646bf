"""One pass of a block's threads over the points of a task in its box.

The threads form a grid. Along one side they share out the kept axes, and along the other the inner ones, which
the pass reduces. Each adds its terms in order, and a tree in shared memory does the rest. Where a reduced axis
is cut into boxes, each block stores a partial result, and a later task merges those. No order depends on timing.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numtape_kernels import scalar
from numtape_kernels.cuda.boxes import Box, box_spans
from numtape_kernels.cuda.expressions import Printer, literal, write_merge
from numtape_kernels.cuda.geometry import ceil_divide, power_of_two
from numtape_kernels.cuda.source import Source, quotient, remainder, times, total
from numtape_kernels.cuda.task import Task
from numtape_kernels.nest import Access, Buffer, Index, Store, dense_strides, identity, own_axes
from numtape_kernels.scalar import DType, Expr

#: A thread loads for this many points before it computes any, since a store would hold up the loads behind it.
_AHEAD = 4
#: A costlier point hides the wait by itself.
_MAX_COST_AHEAD = 80

#: With fewer terms than this for each thread, a deeper tree costs more than it saves.
_FEWEST_TERMS = 4
#: How many results go through one tree together.
TREE_SLOTS = 4


class Team:
    def __init__(self, source: Source, box: Box, threads: int, order: Sequence[int]) -> None:
        self.source, self.box, self.threads = source, box, threads
        #: The tasks that finish its reductions.
        self.sequels: list[Task] = []
        self._scratch: dict[DType, str] = {}
        self.thread = source.let("t", "int64(cuda.threadIdx.x)") if threads > 1 else "0"
        #: Along each axis that is cut, which box this is, and its first point.
        self.place: dict[int, str] = {}
        self.origin: dict[int, str] = {}
        cut = [axis for axis in order if axis < len(box.tile) and box.counts[axis] > 1]
        rest = source.let("b", "int64(cuda.blockIdx.x)") if cut else ""
        for axis in cut:
            self.place[axis] = rest
            if axis != cut[-1]:
                count = source.number(box.counts[axis])
                self.place[axis], rest = source.let("b", remainder(rest, count)), source.let("b", quotient(rest, count))
            self.origin[axis] = source.let("o", times(self.place[axis], box.tile[axis]))

    def grid(self, width: int) -> tuple[str, str]:
        """This thread's column and row, if the threads stand in rows of this width."""
        if width == self.threads:
            return self.thread, "0"
        return self.source.let("x", remainder(self.thread, width)), self.source.let("y", quotient(self.thread, width))

    def barrier(self) -> None:
        if self.threads > 1:
            self.source.add("cuda.syncthreads()")

    def scratch(self, dtype: DType) -> str:
        if dtype not in self._scratch:
            self._scratch[dtype] = self.source.declare("shared", TREE_SLOTS * self.threads, dtype)
        return self._scratch[dtype]


def sweep(team: Team, task: Task) -> None:
    """Stores that reduce different axes take a pass each. The last has those that may overwrite what others read."""
    moving = tuple(axis for axis, extent in enumerate(task.extents) if extent > 1)
    kinds = [axes for axes in dict.fromkeys(map(task.reduced, task.stores)) if axes not in ((), moving)]
    for axes in kinds[:-1]:
        _Pass(team, task, [store for store in task.stores if task.reduced(store) == axes], axes).write()
    if kinds[:-1] and not task.reads.keys().isdisjoint(task.writes):
        team.barrier()
    stores = [store for store in task.stores if task.reduced(store) not in kinds[:-1]]
    _Pass(team, task, stores, task.serial or (kinds[-1] if kinds else moving)).write()


class _Side(NamedTuple):
    """Some axes, fastest first, whose points in the box are dealt to `lanes` threads. This one is `lane`."""

    axes: list[int]
    points: int
    lanes: int
    lane: str
    #: With a short axis among them, `points` is only likely, and this is how many there are.
    actual: str | None = None

    @property
    def steps(self) -> int:
        return ceil_divide(self.points, self.lanes)


class _Pass:
    def __init__(self, team: Team, task: Task, stores: list[Store], inner: tuple[int, ...]) -> None:
        self._team, self._source, self._task, self._stores = team, team.source, task, stores
        self._spans = box_spans(team.box, task, team.source.setting)
        #: All the threads of a block find the same lengths, so they still meet at every barrier.
        self._lengths = {
            axis: team.source.let(
                "n", f"min({team.source.at(length.value.attr.buffer)}, {team.source.number(task.extents[axis])})"
            )
            for axis, length in task.limited.items()
        }
        self._exprs = scalar.walk(expr for store in stores for expr in (store.value, *store.target.shifts))
        order = [axis for axis in task.order if task.extents[axis] > 1]
        kept = [axis for axis in order if axis not in inner]
        inside = list(inner[::-1]) if task.serial else [axis for axis in order if axis in inner]
        kept_points, points = (math.prod(self._spans[axis] for axis in axes) for axes in (kept, inside))
        self._is_inner_fastest = bool(inside) and order[0] in inside
        lanes = 1 if task.serial else self._inner_lanes(kept_points, points) if kept else team.threads
        across = team.threads // lanes
        #: How far apart the threads of one reduction are.
        self._distance = 1 if self._is_inner_fastest else across
        lane, kept_lane = team.grid(lanes) if self._is_inner_fastest else team.grid(across)[::-1]
        self._kept = _Side(kept, kept_points, across, kept_lane, self._count(kept))
        self._inner = _Side(inside, points, lanes, lane, self._count(inside))

    def _span(self, axis: int) -> int | str:
        return self._lengths[axis] if axis in self._task.short_axes else self._spans[axis]

    def _count(self, axes: list[int]) -> str | None:
        is_fixed = not any(axis in self._task.short_axes for axis in axes)
        return None if is_fixed else self._source.let("n", " * ".join(str(self._span(axis)) for axis in axes))

    def _inner_lanes(self, kept_points: int, points: int) -> int:
        """All the threads must be dealt, so a thread with no kept point of its own idles."""
        threads, warp = self._team.threads, self._source.setting.geometry.warp
        lanes = max(threads // power_of_two(kept_points), warp if self._is_inner_fastest else 1)
        return min(lanes, threads, power_of_two(points // _FEWEST_TERMS))

    def write(self) -> None:
        """Without points, not even what is the same for all of them may be computed."""
        with self._source.when(*(f"{length} > 0" for length in self._lengths.values())):
            self._write()

    def _write(self) -> None:
        team, source, task, kept = self._team, self._source, self._task, self._kept
        reducing = [store for store in self._stores if task.reduced(store)]
        totals = [store for store in reducing if len(task.reduced(store)) > len(self._inner.axes)]
        sums = {store: self._start(store) for store in totals}
        outside = Printer(source).within({axis: "0" for axis, extent in enumerate(task.extents) if extent == 1})
        if kept.steps * self._inner.steps > 1:
            outside.write(self._independent_of(kept.axes + self._inner.axes))
        with self._steps_of(kept) as step:
            counters, guards = self._point(kept, step)
            own = {store: self._start(store) for store in reducing if store not in totals}
            with source.when(*guards):
                printer = outside.within(counters)
                if self._inner.steps > 1:
                    printer.write(self._independent_of(self._inner.axes))
                self._walk(printer, sums | own)
            self._finish(own, outside.within(counters), self._inner, self._distance, guards)
        self._finish(sums, outside, _Side([], team.threads, team.threads, team.thread), 1, [])

    def _independent_of(self, axes: list[int]) -> list[Expr]:
        """What can be computed before the loops over these axes. The compiler cannot tell that no store changes it."""
        varying: dict[Expr, None] = {}
        for expr in self._exprs:
            if any(axis in axes for axis in own_axes(expr)) or any(arg in varying for arg in expr.args):
                varying[expr] = None
        return [expr for expr in self._exprs if expr not in varying]

    def _steps_of(self, side: _Side, stride: int = 1) -> contextlib.AbstractContextManager[str]:
        steps = side.steps if side.actual is None else quotient(f"({side.actual} + {side.lanes - 1})", side.lanes)
        return self._steps(steps, stride)

    @contextlib.contextmanager
    def _steps(self, count: int | str, stride: int = 1) -> Iterator[str]:
        if isinstance(count, int) and count <= stride:
            yield "0"
            return
        step = self._source.name("s")
        with self._source.under(f"for {step} in range({count if stride == 1 else f'0, {count}, {stride}'})"):
            yield step

    def _point(self, side: _Side, step: str, group: int = 1) -> tuple[dict[int, str], list[str]]:
        """This thread's counters at a step, and the conditions for that point to exist."""
        source, counters = self._source, {}
        rest = source.let("p", total(times(step, side.lanes), side.lane))
        guards = [f"{rest} < {side.actual or side.points}"] if side.actual or side.points % (side.lanes * group) else []
        for axis in side.axes:
            span, extent = self._span(axis), self._task.extents[axis]
            digit = rest if axis == side.axes[-1] else remainder(rest, span)
            counters[axis] = source.let("i", total(self._team.origin.get(axis, "0"), digit))
            if axis in self._lengths:
                guards.append(f"{counters[axis]} < {self._lengths[axis]}")
            elif int(span) > 1 and (extent % int(span) or source.setting.generic):
                guards.append(f"{counters[axis]} < {source.number(extent)}")
            rest = rest if axis == side.axes[-1] else source.let("p", quotient(rest, span))
        return counters, guards

    def _walk(self, printer: Printer, sums: dict[Store, str]) -> None:
        """This thread's inner points, for one kept point."""
        source, inner = self._source, self._inner
        ahead = {x: source.declare("local", _AHEAD, x.dtype) for x in self._early_loads() if x not in printer.names}
        group = _AHEAD if ahead else 1
        with self._steps_of(inner, group) as first:
            if ahead:
                with self._steps(group) as turn:
                    counters, guards = self._point(inner, f"({total(first, turn)})", group)
                    with source.when(*guards):
                        here = printer.within(counters)
                        for load, held in ahead.items():
                            source.add(f"{held}[{turn}] = {here.element(load.attr)}")
            with self._steps(group) as turn:
                counters, guards = self._point(inner, f"({total(first, turn)})" if ahead else first, group)
                with source.when(*guards):
                    here = printer.within(counters)
                    here.names |= {load: source.let("v", f"{held}[{turn}]") for load, held in ahead.items()}
                    here.write(self._exprs)
                    for store in self._stores:
                        value = here.names[store.value]
                        if store in sums:
                            assert store.combine is not None
                            write_merge(source, store.combine, store.value.dtype, sums[store], sums[store], value)
                        else:
                            self._store(store, here, value)

    def _early_loads(self) -> list[Expr]:
        is_large = bool(self._team.place) and self._inner.steps >= _AHEAD
        if not is_large or self._task.serial or scalar.cost(self._exprs) > _MAX_COST_AHEAD:
            return []
        return [x for x in self._exprs if x.op == "load" and not x.args and x.attr.buffer not in self._source.shared]

    def _identity(self, store: Store) -> str:
        assert store.combine is not None
        return self._source.constant(literal(identity(store.combine, store.value.dtype), store.value.dtype))

    def _start(self, store: Store) -> str:
        return self._source.variable("sum", self._identity(store))

    def _store(self, store: Store, printer: Printer, value: str) -> None:
        target, is_fresh = printer.element(store.target), store.target.buffer in self._task.fresh
        if store.combine is None or (is_fresh and self._task.reduced(store)):
            self._source.add(f"{target} = {value}")
        else:
            before = self._identity(store) if is_fresh else target
            write_merge(self._source, store.combine, store.value.dtype, target, before, value)

    def _finish(self, sums: dict[Store, str], printer: Printer, side: _Side, distance: int, guards: list[str]) -> None:
        if not sums:
            return
        pairs = list(sums.items())
        for start in range(0, len(pairs) if side.lanes > 1 else 0, TREE_SLOTS):
            self._tree(pairs[start : start + TREE_SLOTS], side, distance)
        first_lane = [f"{side.lane} == 0"] if side.lanes > 1 else []
        with self._source.when(*guards, *first_lane):
            for store, value in pairs:
                places = {axis: self._team.place.get(axis, "0") for axis in self._task.reduced(store)}
                if any(axis in self._team.place for axis in places):
                    self._source.add(f"{printer.within(places).element(self._partial(store))} = {value}")
                else:
                    self._store(store, printer, value)

    def _tree(self, sums: list[tuple[Store, str]], side: _Side, distance: int) -> None:
        """Merge by halves, which leaves each result with lane 0."""
        team, source = self._team, self._source

        def slot(number: int, offset: str = "0") -> str:
            array = team.scratch(sums[number][0].value.dtype)
            return f"{array}[uint64({total(str(number * team.threads), team.thread, offset)})]"

        level = source.name("level")
        with source.under(f"for {level} in range({side.lanes.bit_length() - 1})"):
            half = source.let("half", f"{side.lanes // 2} >> {level}")
            with source.when(f"{side.lane} >= {half}", f"{side.lane} < 2 * {half}"):
                for number, (_, value) in enumerate(sums):
                    source.add(f"{slot(number)} = {value}")
            team.barrier()
            with source.when(f"{side.lane} < {half}"):
                for number, ((_, term, combine), value) in enumerate(sums):
                    assert combine is not None
                    write_merge(source, combine, term.dtype, value, value, slot(number, times(half, distance)))
        team.barrier()

    def _partial(self, store: Store) -> Access:
        """Where this block leaves its share of a store's reduction."""
        task, counts, reduced = self._task, self._team.box.counts, self._task.reduced(store)
        cut = {axis: counts[axis] if axis in self._team.place else 1 for axis in reduced}
        extents = tuple(cut.get(axis, extent) for axis, extent in enumerate(task.extents))
        order = [*reduced, *(axis for axis in reversed(task.order) if axis not in reduced)]
        buffer = Buffer(store.value.dtype, extents, dense_strides(extents, order))
        partial = Access(buffer, tuple(map(Index.counter, range(len(extents)))))
        self._team.sequels.append(
            Task(extents, (store._replace(value=partial.load()),), lengths=task.lengths, fresh=task.fresh)
        )
        return partial

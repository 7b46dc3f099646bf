"""Derivatives of what a scope has recorded.

The derivative is built and pruned as a graph before any of it runs. It then runs on plain data,
unless an outer transform is watching: then it passes through `apply`, and is recorded in its turn.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from numtape.autodiff import RESULT
from numtape.errors import Derived, Error, InplaceError, describe, message, user_site
from numtape.inspection import dumps
from numtape.inspection.anomalies import Detector
from numtape.ir import Array, Node, Type
from numtape.ops.linear import Identity, View
from numtape.runtime.devices import OPENED, Device, DeviceArray, first_device, on_host
from numtape.tape.cell import Cell, Recorded, Saved
from numtape.tape.history import dump
from numtape.tape.plans import Plan, Request, Seed, plan_for
from numtape.tape.record import replay
from numtape.tape.scopes import Differentiation, context, open_scopes, setting
from numtape.tape.versions import Ending, Epoch, LostError, Past

#: As a seed, stands for the number one, which the optimizer can then fold away.
ONE = Cell(Type((), np.dtype(float)), np.float64(1))


class Residuals:
    """Made before a derivative runs. Making it checks every version."""

    def __init__(self, nodes: list[Recorded], wanted: list[tuple[int, int]]) -> None:
        self._nodes: list[Recorded] = []
        self._saved: list[Saved] = []
        self._past = Past()
        #: Whether no storage has been written since its value was saved.
        self.are_current = True
        for position, slot in wanted:
            node = nodes[position]
            if node.saved is None:
                raise _released(node)
            for saved in node.saved:
                if saved[0] == slot:
                    break
            else:
                raise AssertionError(f"{node!r} did not save slot {slot}")
            epoch = saved[2]
            if epoch is not None and epoch.ending is not None:
                if not node.preserves:
                    raise _overwritten(node, slot, epoch, epoch.ending)
                self.are_current = False
            self._nodes.append(node)
            self._saved.append(saved)

    def saved(self) -> list[Array]:
        """The values as they are now, which tells where they are."""
        return [saved[1] for saved in self._saved]

    def data(self, number: int) -> Array:
        slot, data, epoch, region = self._saved[number]
        if epoch is None or epoch.ending is None:
            return data
        try:
            return self._past.read(epoch, region, data)
        except LostError as lost:
            raise _overwritten(self._nodes[number], slot, epoch, lost.args[0]) from None

    def cell(self, number: int) -> Cell:
        """The value with its place on the tape, for a derivative that is itself being recorded."""
        node, (slot, _, epoch, _) = self._nodes[number], self._saved[number]
        value = _value(node, slot)
        recorded = value if isinstance(value, Recorded) else None
        if node.is_staged:
            cell = Cell(value.type, None, recorded)
            cell.born = node.sequence  # an inner trace must capture it
            return cell
        # The outer tape will keep this without knowing its storage, so it must not change.
        data = self.data(number)
        cell = Cell(value.type, data if epoch is None else data.copy(), recorded)
        # A later trace must capture it, since a constant would lose its gradient, or its device.
        if open_scopes(cell) or isinstance(data, DeviceArray):
            cell.born = node.sequence
        return cell


def _value(node: Recorded, slot: int) -> Node:
    return node if slot == RESULT else node.inputs[slot]


def _overwritten(node: Recorded, slot: int, epoch: Epoch, write: Ending) -> InplaceError:
    value = _value(node, slot)
    is_view = isinstance(value.op, View) and not isinstance(value.op, Identity)
    tensor = f"the tensor {epoch.name!r}" if epoch.name else "a tensor"
    if is_view:
        tensor += f", used through a view of type {value.type},"
    else:
        tensor += f" of type {value.type}" + (f", the result of {value.op.name}," if value.inputs else "")
    preserving = "" if write.lost else ', or run the forward code inside `with nt.inplace_policy("preserve"):`'
    return InplaceError(
        f"{tensor} was changed in place, but the gradient of {node.op.name} needs it as it was: "
        f"expected version {epoch.version}, found version {epoch.latest().version}.\n"
        + (f"  made at {describe(value.site)}\n" if value.site is not None and not is_view else "")
        + f"  used at {describe(node.site)}\n"
        f"  written at {describe(write.site)}\n"
        f"Make the write after backward(), or write to a .copy(){preserving}."
    )


def _released(node: Recorded) -> Error:
    return Error(
        message(
            f"an earlier backward() released the values that the gradient of {node.op.name} needs "
            f"(used at {describe(node.site)}).",
            "Pass retain_graph=True to the earlier call, or run the forward code again.",
        )
    )


class Tape:
    """The nodes of `scope` that lead to `outputs`. Without `inputs`, those are the leaves that are found."""

    def __init__(
        self,
        scope: Differentiation,
        outputs: Sequence[Cell],
        inputs: Sequence[Recorded] | None = None,
        names: Callable[[], list[str]] = list,
    ) -> None:
        #: Gives the names of the inputs, for a dump.
        self._names = names
        self._results = [Cell(cell.type, cell.data, cell.node) for cell in outputs]
        self._outputs = [x if (x := cell.node) is not None and scope in x.scopes else None for cell in outputs]
        seen = dict.fromkeys(inputs or ())
        pending: list[Node] = [node for node in self._outputs if node is not None]
        self.nodes: list[Recorded] = []
        leaves = []
        while pending:
            node = pending.pop()
            if isinstance(node, Recorded) and node not in seen and scope in node.scopes:
                seen[node] = None
                if inputs is None and node.leaf is not None:
                    leaves.append(node)
                else:
                    self.nodes.append(node)
                    pending += node.inputs
        in_order = operator.attrgetter("sequence")
        self.nodes.sort(key=in_order)
        if inputs is None:
            inputs = sorted((node for node in leaves if node.leaf and node.leaf() is not None), key=in_order)
        self.inputs = list(inputs)

    def pull_back(self, cotangents: Sequence[Cell | None]) -> list[Cell | None]:
        """The adjoint of each input, in memory of its own. None is zero, in seeds and results alike."""
        return self._derive("reverse", cotangents)

    def transpose(self, cotangents: Sequence[Cell | None]) -> list[Cell | None]:
        """Like `pull_back`, for a tape that is itself a derivative."""
        return self._derive("reverse", cotangents, is_transpose=True)

    def push_forward(self, tangents: Sequence[Cell | None]) -> list[Cell | None]:
        """The tangent of each output."""
        return self._derive("forward", tangents)

    def release(self) -> None:
        """Free the values that were kept for derivatives."""
        for node in self.nodes:
            if node.saved:
                node.saved = None

    def _derive(
        self, mode: Literal["forward", "reverse"], seeds: Sequence[Cell | None], *, is_transpose: bool = False
    ) -> list[Cell | None]:
        given: Seed = "passed on" if context.is_in_rule and context.staging is None else "given"
        kinds: tuple[Seed, ...] = tuple("zero" if s is None else "one" if s is ONE else given for s in seeds)
        request = Request(
            mode, self.inputs, self.nodes, self._outputs, kinds, context.staging is not None, is_transpose
        )
        if dumps.FOLDER:
            dump(request, self._names())
        # Sites matter in these cases, and a remembered plan has another tape's.
        is_shared = not (request.is_staged or dumps.FOLDER or context.detects_anomalies)
        if context.detects_anomalies and not request.is_staged:
            self._look_for_anomalies(request, seeds)
            with setting("detects_anomalies", False):
                return self._answer(request, seeds, is_shared)
        return self._answer(request, seeds, is_shared)

    def _answer(self, request: Request, seeds: Sequence[Cell | None], is_shared: bool) -> list[Cell | None]:
        plan = plan_for if is_shared else Plan
        if self._may_run_twice(seeds):
            # Guards take longer to plan and to run than the derivative itself, and most calls need none.
            *found, witness = self._run(plan(request._replace(is_guarded=False)), seeds, is_shared)
            if witness and math.isfinite(on_host(witness.data)):
                return found
        return self._run(plan(request), seeds, is_shared)

    def _may_run_twice(self, seeds: Sequence[Cell | None]) -> bool:
        """Not with a loop or a user's rule, nor on a device, which would have to be waited for."""
        is_on_device = bool(OPENED) and first_device(cell.data for cell in self._results) is not None
        return not (is_on_device or self._is_recorded(seeds)) and all(node.op.is_reusable for node in self.nodes)

    def _is_recorded(self, seeds: Sequence[Cell | None]) -> bool:
        """Whether an outer transform is watching."""
        cells = (*self._results, *filter(None, seeds))
        return context.staging is not None or any(cell.data is None or open_scopes(cell) for cell in cells)

    def _look_for_anomalies(self, request: Request, seeds: Sequence[Cell | None]) -> None:
        unoptimized = Plan(request._replace(is_staged=True))
        residuals = Residuals(self.nodes, unoptimized.residuals)
        arrays = [seed.data for number in unoptimized.given if (seed := seeds[number]) is not None]
        arrays += map(residuals.data, range(len(unoptimized.residuals)))
        if all(array is not None for array in arrays):  # the run itself reports a leaked tracer
            Detector(unoptimized.graph)(*arrays)

    def _run(self, plan: Plan, seeds: Sequence[Cell | None], is_shared: bool) -> list[Cell | None]:
        given = [seed for number in plan.given if (seed := seeds[number]) is not None]
        residuals = Residuals(self.nodes, plan.residuals)
        if self._is_recorded(given):
            if staging := context.staging:  # so that a constant seed is in the graph too, under its label
                given = [cell if cell.node else staging.stage(cell) for cell in given]
            cells = given + [residuals.cell(i) for i in range(len(plan.residuals))]
            results = replay(plan.graph, cells, Derived(user_site(), "") if is_shared else None)
        else:
            device = self._device(given, residuals) if OPENED else None
            with np.errstate(all="ignore"):
                arrays = plan.run.on(device)(_loader(plan, given, residuals))
            results = [Cell(node.type, array) for node, array in zip(plan.graph.outputs, arrays, strict=True)]
        found = iter(results)
        return [next(found) if is_nonzero else None for is_nonzero in plan.is_nonzero]

    def _device(self, given: list[Cell], residuals: Residuals) -> Device | None:
        return first_device([*(cell.data for cell in (*self._results, *given)), *residuals.saved()])


def _loader(plan: Plan, given: list[Cell], residuals: Residuals) -> Callable[[int], Array]:
    """Gives the plan's inputs by number. A value from the past is rebuilt only when it is asked for."""
    seeds = [seed.data for seed in given]
    if residuals.are_current and plan.is_reusable:  # otherwise a user's rule may run, and write
        return (seeds + residuals.saved()).__getitem__
    return lambda number: seeds[number] if number < len(seeds) else residuals.data(number - len(seeds))

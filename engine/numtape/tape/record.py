"""`apply`, through which every op on a user's values passes."""

from collections.abc import Sequence

import numpy as np

from numtape.autodiff import RESULT, residual_slots
from numtape.errors import Site, message, out_of_memory, unsupported, user_site
from numtape.inspection import dumps
from numtape.inspection.anomalies import watched
from numtape.ir import INPUT, Constant, Graph, Node, Op
from numtape.ir.dimensions import dims_in
from numtape.ops.indexing import Write
from numtape.ops.linear import Copy
from numtape.runtime.devices import OPENED, copied, device_of
from numtape.runtime.eager import Step, step_for
from numtape.runtime.traps import traps
from numtape.tape.cell import FOREIGN, Cell, Recorded, Saved
from numtape.tape.placement import device_for, is_pinned
from numtape.tape.scopes import BACKWARD, Differentiation, Scope, context
from numtape.tape.staging import SYMBOLS, leak_error
from numtape.tape.versions import Epoch, snapshot

_COPY = Copy()


def apply(op: Op, *operands: Cell, in_place: bool = False, site: Site | None = None) -> Cell:
    """Run `op` if its operands have data, and record it if anything is tracking one of them.

    With `in_place`, the op is a write, and changes its first operand's data.
    """
    staging = context.staging
    if staging is not None:
        if staging.meets_backward and not context.grad_enabled:
            raise unsupported(f"no_grad inside a function that {staging.name} traces", "Use nt.stop_gradient.")
        operands = tuple(map(staging.current, operands))
        if SYMBOLS and any(dims_in((op, *(cell.type for cell in operands)))):
            return lengths.apply_at_lengths(op, operands, site)
    data, types = [], []
    scopes: tuple[Scope, ...] = ()
    is_staged = False
    for cell in operands:
        data.append(cell.data)
        types.append(cell.type)
        if (source := cell.node) is not None:
            if cell.data is None:
                is_staged = True
                if staging is None:
                    raise leak_error(cell)
            if source.scopes != scopes:
                scopes = tuple(dict.fromkeys(scopes + source.scopes)) if scopes else source.scopes
    try:
        step = step_for(op, tuple(types))
        run = op.evaluate_in_place if in_place and isinstance(op, Write) else step.run
        # An op with a site is replayed: it was checked before, and its host values are not the user's.
        if OPENED and not is_staged and (device := device_for(operands, is_checked=site is None)):
            run = device.function(op, in_place=in_place)
        if context.detects_anomalies:
            run = watched(run, op, step.types, site or user_site())
        result = Cell(step.type, None if is_staged else run(*data))
    except (IndexError, ValueError) as error:
        raise type(error)(message(str(error))) from None
    except MemoryError as error:
        raise out_of_memory(error) from None
    if OPENED:
        result.is_pinned = any(map(is_pinned, operands))
    if not scopes:
        return result

    scopes, differentiations = _tracking(scopes, step.is_differentiable)
    if not scopes:
        return result
    inputs, moving = list(step.placeholders), 0
    for slot, cell in enumerate(operands):
        if (source := cell.node) is not None:
            inputs[slot] = source
            if source.scopes == differentiations or not set(source.scopes).isdisjoint(differentiations):
                moving |= 1 << slot
    if staging is not None and is_staged:
        inputs = list(map(staging.node_of, operands))
    elif dumps.FOLDER:
        inputs = list(map(_with_number, inputs, operands))
    node = result.node = Recorded(step.op, tuple(inputs), step.type, site or user_site(2), scopes)
    if staging is not None and is_staged:
        staging.nodes.append(node)
        node.is_staged = True
        if not context.grad_enabled:
            staging.unrecorded[node] = None
        if kinds := traps():
            staging.trapped[node] = kinds
    if differentiations and (slots := step.residual_slots.get(moving)) != ():
        _save(node, slots or _residual_slots(step, moving), (*operands, result), differentiations)
    return result


def _with_number(node: Node, cell: Cell) -> Node:
    """A dump shows the value of a plain scalar, which the tape would not keep. No derivative looks at it."""
    return Node(Constant(cell.data[()]), (), cell.type) if cell.node is None and cell.type.shape == () else node


def _tracking(scopes: tuple[Scope, ...], differentiable: bool) -> tuple[tuple[Scope, ...], tuple[Scope, ...]]:
    """Those of the operands' scopes that go on to track the result, and the differentiations among them."""
    if len(scopes) == 1 and differentiable and scopes[0].__class__ is Differentiation:
        scope = scopes[0]
        return (scopes, scopes) if scope.is_open and (scope is not BACKWARD or context.grad_enabled) else ((), ())
    live = [scope for scope in scopes if scope.is_open and (scope is not BACKWARD or context.grad_enabled)]
    differentiations = tuple(s for s in live if differentiable and isinstance(s, Differentiation))
    return tuple(s for s in live if s in differentiations or not isinstance(s, Differentiation)), differentiations


def _residual_slots(step: Step, moving: int) -> tuple[int, ...]:
    flags = [bool(moving >> slot & 1) for slot in range(len(step.types))]
    return step.residual_slots.setdefault(moving, residual_slots(step.op, step.types, flags))


def _save(node: Recorded, slots: tuple[int, ...], cells: tuple[Cell, ...], differentiations: tuple[Scope, ...]) -> None:
    """Keep the values that this node's derivatives will read, and no others. The last of the `cells` is its result."""
    policy = context.policy
    preserves = node.preserves = policy == "preserve" if policy else differentiations != (BACKWARD,)
    saved: list[Saved] = []
    for slot in slots:
        cell = cells[slot]
        if slot == RESULT:
            cell.epoch = Epoch()
        epoch = cell.epoch
        if epoch is FOREIGN:
            saved.append((slot, None if node.is_staged else snapshot(cell.data), None, None))
            continue
        if preserves and epoch is not None:
            epoch.preserve(cell.layout)
        saved.append((slot, cell.data, epoch, cell.layout))
    node.saved = tuple(saved)


def track(cell: Cell, scope: Differentiation) -> Cell:
    """The value of `cell` as a new input of `scope`. It shares the data."""
    tracked = apply(_COPY, cell if context.staging is None else context.staging.stage(cell))
    if tracked.node is None:
        tracked.node = Recorded(INPUT, (), cell.type, user_site(), ())
    tracked.node.scopes += (scope,)
    return tracked


def duplicate(cell: Cell, device: str | None = None) -> Cell:
    """The same value, on the same tapes, in memory of its own. That is on `device`, by default the value's."""
    same = apply(_COPY, cell)
    if same.data is not None:
        try:
            same.data = copied(same.data, device) if OPENED else np.array(same.data)
        except MemoryError as error:
            raise out_of_memory(error) from None
    return same


def placed(cell: Cell, device: str) -> Cell:
    """`cell` if it is on `device`, or else its duplicate there."""
    return duplicate(cell, device) if OPENED and cell.data is not None and device_of(cell.data) != device else cell


def replay(graph: Graph, inputs: Sequence[Cell], site: Site | None = None) -> list[Cell]:
    """Apply a graph's ops in turn, at their own sites unless one is given. Each result has memory of its own."""
    staging = context.staging
    cells = dict(zip(graph.inputs, map(lengths.padded, inputs) if SYMBOLS else inputs, strict=True))
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            operands = [cells[operand] for operand in node.inputs]
            if staging and not operands:
                cells[node] = staging.nullary(node.op, site or node.site)
            else:
                cells[node] = apply(node.op, *operands, site=site or node.site)
    return [duplicate(cells[node]) for node in graph.outputs]


# It records the ops that stand for one on run-time lengths, so it can only be imported once `apply` exists.
from numtape.tape import lengths  # noqa: E402

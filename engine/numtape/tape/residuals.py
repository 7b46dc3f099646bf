"""Fetches the values that a derivative reads, and refuses those that have been overwritten or released."""

from numtape.autodiff import RESULT
from numtape.errors import Error, InplaceError, describe, message
from numtape.ir import Array, Node
from numtape.ops.linear import Identity, View
from numtape.runtime.devices import DeviceArray
from numtape.tape.cell import Cell, Recorded, Saved
from numtape.tape.scopes import open_scopes
from numtape.tape.versions import Ending, Epoch, LostError, Past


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

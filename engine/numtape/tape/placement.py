"""Which device an op runs on, and which host values may follow it there.

Numbers, plain arrays and what is computed from those alone are constants, and move unasked. A Tensor that the
user put on the host is pinned there, and so is what is computed from it. Inside a transform, where the
function's own `np.zeros` makes such a Tensor, only one that is being tracked is.
"""

from collections.abc import Sequence

from numtape.errors import unsupported
from numtape.runtime.devices import CPU, OPENED, Device, canonical, device_of, first_device, mixed_error, opened
from numtape.tape.cell import FOREIGN, Cell
from numtape.tape.scopes import context, open_scopes


def device_for(operands: Sequence[Cell], *, is_checked: bool = True) -> Device | None:
    """None if all are on the host."""
    device = first_device(cell.data for cell in operands)
    if device is None or not is_checked:
        return device
    for cell in operands:
        other = device.name if cell.data is None else device_of(cell.data)
        may_move = other == CPU and not (is_pinned(cell) and (not context.transforms or open_scopes(cell)))
        if other != device.name and not may_move:
            raise mixed_error(device.name, other)
    return device


def is_pinned(cell: Cell) -> bool:
    return cell.type.shape != () and getattr(cell, "is_pinned", cell.epoch not in (None, FOREIGN))


def location(cell: Cell) -> str:
    """A traced value is where its function will run."""
    if not OPENED:
        return CPU
    return ((context.staging and context.staging.device) or CPU) if cell.data is None else device_of(cell.data)


def destination(device: object, cell: Cell) -> str:
    """The device that a user has named for this value, by default its own."""
    if device is None:
        return location(cell)
    name = canonical(device)
    if name != CPU:
        opened(name)
    staging = context.staging
    if staging and staging.device not in (None, name) and (name != CPU or staging.current(cell).data is None):
        raise unsupported(
            f"a move to {name} inside {staging.name}, which runs on {staging.device}",
            "Move the arguments before the call, or the results after it.",
        )
    return name

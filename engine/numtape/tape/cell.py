"""A value as the tape sees it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from numtape.errors import Site
from numtape.ir import Array, Node, Op, Type
from numtape.tape.layout import Layout
from numtape.tape.versions import Epoch

if TYPE_CHECKING:
    from numtape.tape.scopes import Scope

#: Orders everything that is recorded, in every thread.
tick = itertools.count().__next__

#: What a node keeps for its derivatives: the slot, the data, and the epoch and region of its storage.
Saved: TypeAlias = tuple[int, Array | None, Epoch | None, Layout | None]


class Recorded(Node):
    """A node on the tape. It refers to its operands and never to its users, so tapes have no cycles."""

    __slots__ = ("is_staged", "leaf", "preserves", "saved", "scopes", "sequence")

    def __init__(self, op: Op, inputs: tuple[Node, ...], type: Type, site: Site, scopes: tuple[Scope, ...]) -> None:
        self.op = op
        self.inputs = inputs
        self.type = type
        self.site = site
        #: The traces and differentiations whose inputs this value depends on.
        self.scopes = scopes
        self.sequence = tick()
        #: None once `backward` has released it.
        self.saved: tuple[Saved, ...] | None = ()
        self.preserves = False
        #: Whether its operands had no data.
        self.is_staged = False
        #: A weak reference to the Tensor whose `.grad` takes this value's adjoint.
        self.leaf: Callable[[], Any] | None = None


class Cell:
    """A type, with data unless `jit` is tracing it, and with a node if it is being recorded.

    A cell that a Tensor holds is a storage, and writes change it. Others last for one op.
    """

    __slots__ = ("born", "data", "elements", "epoch", "export", "is_pinned", "layout", "memory", "node", "type")

    #: Whether it may not follow an op to a device. It is set only once one is in use; see `placement.py`.
    is_pinned: bool

    def __init__(self, type: Type, data: Array | None, node: Recorded | None = None) -> None:
        self.type = type
        self.data: Array = data
        self.node = node
        #: None for a value that nothing can change, and `FOREIGN` for one that anything can.
        self.epoch: Epoch | None = None
        #: Where the elements lie in their storage. None is all of a storage in C order.
        self.layout: Layout | None = None
        #: The flat array under `data`, from the first write on.
        self.memory: Array | None = None
        #: A weak reference to the owner of the plain views of `data` that users hold.
        self.export: Callable[[], object] | None = None
        #: The elements that have been read, with the epoch and the node that they are from.
        self.elements: tuple[Epoch | None, Recorded, dict[tuple[int, ...], Cell]] | None = None
        self.born = tick()


#: The epoch of a user's plain array, whose writes nobody counts.
FOREIGN = Epoch()

"""Version counters, and the log of overwritten elements that lets a gradient read the past.

Note: epochs. The time between two writes of a storage is an epoch. A value that a derivative will
read is saved by reference, together with its storage's epoch, so the later check is one test: has
that epoch ended? Epochs link forward only. So the log is freed with the last tape that could need it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from numtape.errors import Site
from numtape.ir import Array
from numtape.runtime.devices import DeviceArray
from numtape.tape.layout import Layout

_SHARED_FROM_BYTES = 4096
_copies: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


class Epoch:
    # The defaults are on the class, so that making an epoch runs no Python code.
    version = 0
    name: str | None = None
    ending: Ending | None = None
    #: The regions saved under the "preserve" policy during this epoch. None is the whole storage.
    readers: dict[Layout | None, None] | None = None
    #: For each address, whether an earlier reader still counts on what is there.
    needed: Array | None = None

    def preserve(self, region: Layout | None) -> None:
        if self.readers is None:
            self.readers = {}
        self.readers[region] = None

    def end(self, site: Site, target: Target | None = None, *, lost: bool = False) -> Epoch:
        """Start the next epoch, just before a write. Without a `target`, the old memory stays as it is."""
        following = Epoch()
        following.version, following.name = self.version + 1, self.name
        addresses = overwritten = None
        if target is not None and (self.readers is not None or self.needed is not None):
            needed = following.needed = np.zeros(len(target.memory), bool) if self.needed is None else self.needed
            for region in self.readers or ():
                (region or target.layout).over(needed)[...] = True
            addresses = np.ravel(target.addresses())
            addresses = addresses[needed[addresses]]
            needed[addresses] = False
            overwritten = target.memory[addresses]
        self.readers = self.needed = None
        memory, layout, _ = target or (None, None, None)
        self.ending = Ending(site, following, memory, layout, addresses, overwritten, lost)
        return following

    def latest(self) -> Epoch:
        epoch = self
        while epoch.ending is not None:
            epoch = epoch.ending.following
        return epoch


class Target(NamedTuple):
    """Where a write in place goes: the flat storage, its layout, and the addresses that are hit."""

    memory: Array
    layout: Layout
    addresses: Callable[[], Array]


class Ending(NamedTuple):
    """The write that ended an epoch."""

    site: Site
    following: Epoch
    #: None if the write left the old memory alone.
    memory: Array | None
    layout: Layout | None
    addresses: Array | None
    overwritten: Array | None
    #: Outside code made this write, so nothing could be saved.
    lost: bool


class LostError(Exception):
    """The past cannot be rebuilt, because of this write."""


class Past:
    """Rebuilds earlier states of storages. Moving to a neighbouring version costs what that write saved."""

    def __init__(self) -> None:
        self._timelines: dict[int, _Timeline] = {}

    def read(self, epoch: Epoch, region: Layout | None, data: Array) -> Array:
        """What `data`, which is this region of its storage, held during `epoch`."""
        assert epoch.ending is not None
        memory, whole = epoch.ending.memory, epoch.ending.layout
        if memory is None or whole is None:
            if epoch.ending.lost:
                raise LostError(epoch.ending)
            return data
        timeline = self._timelines.get(id(memory))
        if timeline is None:
            timeline = self._timelines[id(memory)] = _Timeline(memory)
        return (region or whole).over(timeline.at(epoch)).copy("K")  # another order could round differently


class _Timeline:
    def __init__(self, memory: Array) -> None:
        self._original = memory
        self._memory = memory.copy()
        self._endings: dict[int, Ending] = {}
        self._version = -1
        self._undone: list[Array | None] = []

    def at(self, epoch: Epoch) -> Array:
        self._learn(epoch)
        while self._version > epoch.version:
            self._version -= 1
            ending = self._endings[self._version]
            self._undone.append(self._swap(ending.addresses, ending.overwritten))
        while self._version < epoch.version:
            self._swap(self._endings[self._version].addresses, self._undone.pop())
            self._version += 1
        return self._memory

    def _learn(self, epoch: Epoch) -> None:
        """Collect the writes from `epoch` on, for as long as they went to this memory."""
        while epoch.version not in self._endings:
            ending = epoch.ending
            if ending is not None and ending.lost:
                raise LostError(ending)
            if ending is None or ending.memory is not self._original:
                self._version = epoch.version if self._version < 0 else self._version
                return
            self._endings[epoch.version] = ending
            epoch = ending.following

    def _swap(self, addresses: Array | None, values: Array | None) -> Array | None:
        if addresses is None:
            return None
        before = self._memory[addresses]
        self._memory[addresses] = values
        return before


# Nobody counts the writes to a plain array, so a gradient gets a private copy of it.


def snapshot(array: Array) -> Array:
    """A copy that nothing may write. A loop that uses one large array at every step gets one copy."""
    if isinstance(array, DeviceArray) or array.nbytes < _SHARED_FROM_BYTES:
        return array.copy()
    key = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
    copy, bits = _copies.get(key), f"u{array.itemsize}"
    if copy is None or not np.array_equal(copy.view(bits), array.view(bits)):
        copy = _copies[key] = array.copy("K")
    return copy

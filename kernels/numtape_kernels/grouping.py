"""Greedy clustering of nests that respects their dependences. Fusion and tiling both use it."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from numtape_kernels.nest import Buffer, Nest

#: Only this many of the latest groups take new members, which keeps clustering linear.
_OPEN_GROUPS = 24


class Touches(Protocol):
    @property
    def reads(self) -> dict[Buffer, None]: ...
    @property
    def writes(self) -> dict[Buffer, None]: ...


class Group(Touches, Protocol):
    def absorb(self, nest: Nest) -> bool:
        """Take `nest` in as the last member, or decline it and stay unchanged."""


G = TypeVar("G", bound=Group)


def cluster(nests: Iterable[Nest], start: Callable[[Nest], G]) -> list[G]:
    """Gather `nests` into groups, and return the groups in an order in which they can run."""
    groups: list[G] = []
    for nest in nests:
        recent = groups[-_OPEN_GROUPS:]
        reordered = _join(nest, recent)
        if reordered is None:
            groups.append(start(nest))
        else:
            groups[-_OPEN_GROUPS:] = reordered
    return groups


def conflict(a: Touches, b: Touches) -> bool:
    """Whether the order of `a` and `b` matters."""
    return not (
        a.writes.keys().isdisjoint(b.reads.keys())
        and a.reads.keys().isdisjoint(b.writes.keys())
        and a.writes.keys().isdisjoint(b.writes.keys())
    )


class _Union:
    def __init__(self) -> None:
        self.members: list[Touches] = []
        self.reads: dict[Buffer, None] = {}
        self.writes: dict[Buffer, None] = {}

    def add(self, member: Touches) -> None:
        self.members.append(member)
        self.reads |= member.reads
        self.writes |= member.writes


def _join(nest: Nest, groups: list[G]) -> list[G] | None:
    """Put `nest` into one of `groups`, and return their new order. None if none takes it."""
    # Walking back, `needed` gathers the groups that must run before the nest does.
    needed = _Union()
    candidates = []
    for position in reversed(range(len(groups))):
        group = groups[position]
        if conflict(group, needed):
            needed.add(group)  # another group stands between this one and the nest
            continue
        feeds = conflict(group, nest)
        shares = not group.reads.keys().isdisjoint(nest.reads.keys())
        candidates.append((not feeds, not shares, -position))
        if feeds:
            needed.add(group)
    for *_, negated in sorted(candidates):
        chosen, later = groups[-negated], groups[-negated + 1 :]
        if chosen.absorb(nest):
            before = [group for group in later if group in needed.members]
            return [*groups[:-negated], *before, chosen, *(g for g in later if g not in before)]
    return None

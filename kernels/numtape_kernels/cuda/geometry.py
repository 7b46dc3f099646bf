"""The sizes that kernels are cut to. No query of the card enters them, so sums have one order on every card."""

from typing import NamedTuple


class Geometry(NamedTuple):
    """All are powers of two."""

    #: In a block.
    threads: int = 256
    #: How many neighbouring threads should touch neighbouring memory.
    warp: int = 32
    #: Enough to fill a large card.
    blocks: int = 1024
    #: The most points that one block gets through in about the time of a launch.
    small: int = 4096
    #: The most elements that one thread scatters in turn. More are sorted by their address.
    serial: int = 256
    #: How many sorted runs, or partial results, one pass merges into one, at least.
    fan: int = 8


def ceil_divide(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(n: int) -> int:
    """The least one that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()

"""Turns ops on values whose shapes have a `Dim` into ops on their padded forms, which take the lengths as operands.

No `Dim` is left in a node's type. So passes copy, move and share nodes as ever, and a length follows its values by
plain data flow. See the note on run-time lengths in `ops/padding.py`.
"""

from numtape.ops.erasure import rules
from numtape.ops.erasure.builder import Erasing, SizeOf, size_of
from numtape.ops.erasure.sized import Sized, SizedCall

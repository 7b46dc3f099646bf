"""All that rewritten code calls."""

import operator

from numtape.capture.effects import binding, handling, made, raising
from numtape.capture.escapes.caches import apart
from numtape.capture.escapes.failures import if_bound, if_captured
from numtape.capture.escapes.lazy_texts import formatted
from numtape.capture.escapes.texts import followed, piece
from numtape.capture.escapes.values import unpack, use
from numtape.capture.flow.branches import branch
from numtape.capture.flow.comprehensions import Clause, listed, listed_calls, over, sharing
from numtape.capture.flow.handlers import Trying, entering
from numtape.capture.flow.logic import (
    both,
    chained,
    choose,
    either,
    is_in,
    is_not_in,
    is_not_same,
    is_same,
    matching,
    negation,
)
from numtape.capture.flow.loops import for_loop, while_loop
from numtape.capture.flow.sequences import in_header
from numtape.capture.operations.attributes import attribute
from numtape.capture.operations.calls import callee
from numtape.capture.operations.numba_types import cast
from numtape.capture.operations.operators import binary, elements, in_place, item, truth, unary
from numtape.capture.operations.targets import Attributes, Items, Shared
from numtape.capture.searches import compared, searched

"""All that rewritten code calls."""

import operator

from numtape.transforms.capture import substitutes, wrappers  # noqa: F401 (they fill the tables of `calls`)
from numtape.transforms.capture.attributes import attribute
from numtape.transforms.capture.calls import callee
from numtape.transforms.capture.effects import entering, handling, made, raising, rebinding
from numtape.transforms.capture.flow.branches import branch
from numtape.transforms.capture.flow.checks import if_bound
from numtape.transforms.capture.flow.comprehensions import Clause, over
from numtape.transforms.capture.flow.logic import (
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
from numtape.transforms.capture.flow.loops import for_loop, while_loop
from numtape.transforms.capture.flow.region import truth
from numtape.transforms.capture.flow.sequences import in_header
from numtape.transforms.capture.operations import Attributes, Items, binary, elements, in_place, item, unary
from numtape.transforms.capture.values import unpack, use

__all__ = [
    "Attributes",
    "Clause",
    "Items",
    "attribute",
    "binary",
    "both",
    "branch",
    "callee",
    "chained",
    "choose",
    "either",
    "elements",
    "entering",
    "for_loop",
    "handling",
    "if_bound",
    "in_header",
    "in_place",
    "is_in",
    "is_not_in",
    "is_not_same",
    "is_same",
    "item",
    "made",
    "matching",
    "negation",
    "operator",
    "over",
    "raising",
    "rebinding",
    "truth",
    "unary",
    "unpack",
    "use",
    "while_loop",
]

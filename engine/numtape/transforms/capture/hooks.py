"""All that rewritten code calls."""

import operator

from numtape.transforms.capture import substitutes, wrappers  # noqa: F401 (they fill the tables of `calls`)
from numtape.transforms.capture.attributes import attribute
from numtape.transforms.capture.blocks import Trying, entering
from numtape.transforms.capture.calls import callee
from numtape.transforms.capture.effects import binding, handling, made, raising
from numtape.transforms.capture.flow.branches import branch
from numtape.transforms.capture.flow.checks import if_bound, if_captured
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
from numtape.transforms.capture.operations import binary, elements, in_place, item, unary
from numtape.transforms.capture.remembering import apart
from numtape.transforms.capture.targets import Attributes, Items, Shared
from numtape.transforms.capture.texts import followed, piece
from numtape.transforms.capture.values import unpack, use

__all__ = [
    "Attributes",
    "Clause",
    "Items",
    "Shared",
    "Trying",
    "apart",
    "attribute",
    "binary",
    "binding",
    "both",
    "branch",
    "callee",
    "chained",
    "choose",
    "either",
    "elements",
    "entering",
    "followed",
    "for_loop",
    "handling",
    "if_bound",
    "if_captured",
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
    "piece",
    "raising",
    "truth",
    "unary",
    "unpack",
    "use",
    "while_loop",
]

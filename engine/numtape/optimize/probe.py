"""Follows single nodes through the passes, which hand a node's site on to whatever replaces it."""

from dataclasses import dataclass

from numtape.errors import Provenance
from numtape.ir import Node


@dataclass(eq=False)
class Probe(Provenance):
    """A site that only one node has."""

    node: Node
    #: What `simplify` made of it.
    became: Node | None = None

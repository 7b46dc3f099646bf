"""Forward and reverse derivatives. The sweeps ask each op for its rule, and emit ordinary nodes."""

from numtape.autodiff.loops import LOOPS
from numtape.autodiff.residuals import residual_slots
from numtape.autodiff.sweeps import RESULT, depending_on, forward, reverse

__all__ = ["LOOPS", "RESULT", "depending_on", "forward", "residual_slots", "reverse"]

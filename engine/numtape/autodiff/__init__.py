"""Forward and reverse derivatives. The sweeps ask each op for its rule, and `guarded` makes ordinary nodes of that."""

from numtape.autodiff.loops import LoopDerivatives
from numtape.autodiff.singularities import Unguarded, guarded
from numtape.autodiff.squares import with_squares
from numtape.autodiff.sweeps import RESULT, Sweep, depending_on, forward, residual_slots, reverse

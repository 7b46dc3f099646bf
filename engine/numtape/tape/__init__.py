"""Applies ops to values, records those that something is tracing, and differentiates the record."""

from numtape.tape.cell import Cell, Recorded, tick
from numtape.tape.layout import Layout, c_layout
from numtape.tape.record import apply, duplicate, replay, track
from numtape.tape.scopes import BACKWARD, Differentiation, context, left_to_python, no_grad, open_scopes, setting
from numtape.tape.selection import Selection
from numtape.tape.staging import Staging
from numtape.tape.storage import layout_of

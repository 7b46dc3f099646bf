"""The primitives. Each has one record: its type rule, its NumPy form, its kernel form and its derivative."""

# Importing a family registers its ufuncs.
from numtape.ops import arithmetic, floats, inverse, length, logic, rounding, special, transcendental

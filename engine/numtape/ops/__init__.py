"""The primitives. Each has one record: its type rule, its NumPy form, its kernel form and its derivative."""

# Importing a family registers its ufuncs.
from numtape.ops import arithmetic, logic, special, transcendental

__all__ = ["arithmetic", "logic", "special", "transcendental"]

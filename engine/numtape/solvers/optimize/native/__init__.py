"""SciPy's scalar iterations as loops of a trace. They take the same steps and stop by the same rules.

A failure that SciPy reports by more than a flag is a failed check, so `jit` leaves that call to SciPy itself.
"""

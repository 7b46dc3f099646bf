"""Initial value problems. A derivative is the solution of another such problem, with error control of its own.

Time always runs forward here, and a state is a real vector. `interface.py` converts the user's problem to that.
"""

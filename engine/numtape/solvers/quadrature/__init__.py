"""Definite integrals. Each is mapped to the interval from 0 to 1, which makes its limits parameters like any other.

It is then the solution of a differential equation whose field does not read the state, and has the same derivatives.
"""

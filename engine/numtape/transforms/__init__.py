"""Functions from functions to functions, as users call them.

The pickle of a transformed function names its transform by its module, so these must stay where they are.
"""

"""Functions from functions to functions, as users call them."""

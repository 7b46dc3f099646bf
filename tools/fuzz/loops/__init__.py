"""Random nests of loops, with and without dependences between their iterations."""

"""Complex operands, and calls on them."""

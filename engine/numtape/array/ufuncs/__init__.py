"""How a ufunc or an operator is called on Tensors. What each computes is in `ops/`, or in its entry."""

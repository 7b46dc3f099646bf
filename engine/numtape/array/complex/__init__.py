"""Complex Tensors. The IR, the derivatives and the back ends know only real numbers.

A complex Tensor is one real Tensor with a last axis of 2, its pairs, which is how NumPy stores it too. So
`.real` and `.imag` are views, and the gradient of the pairs is PyTorch's complex gradient. Only a function whose
entry has a complex version takes complex values. Code that asks a complex Tensor for its storage raises.
"""

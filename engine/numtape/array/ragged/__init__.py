"""Arrays whose shape is known only at run time: slices with traced bounds, and selections by a traced mask.

Types in the IR stay static. Such an array is a Tensor of its largest possible shape, and for each
axis a note of which positions count. The others are padding, which may hold anything. Only
functions that are written to keep it out of their results take such an array, and the rest refuse.
"""

# They fill the dispatch table.
from numtape.array.ragged import arranging, elementwise, ordering, products, reductions, solving  # noqa: F401

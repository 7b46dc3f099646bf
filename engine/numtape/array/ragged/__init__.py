"""Arrays whose shape is known only at run time: slices with traced bounds, and selections by a traced mask.

Types in the IR stay static. Such an array is a Tensor of its largest possible shape, and for each
axis a note of which positions count. The others are padding, which may hold anything. Only a function
whose entry has a ragged version takes such an array, and it keeps the padding out of its result.
"""

# It has to load first, since at its foot it imports the modules that import it.
from numtape.array.ragged.array import Ragged

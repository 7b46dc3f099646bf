"""Which elements of a graph's results may have a derivative by which elements of its inputs, whatever the data.

Every element that has a derivative is a vertex. An op that only moves elements moves their vertices, and one that
combines them adds edges, so the cost is about that of running the graph once. The paths are found at the end.

Importing this package imports `scipy.sparse`, which is slow.
"""

from numtape.analysis.sparsity.walk import patterns as patterns

"""pandas' Series and DataFrames with Tensors in them. pandas does all that concerns labels.

Importing any module here imports pandas, so the rest of numtape does it only for one of pandas' objects.
"""

from numtape.array.tables import containers  # it fills a table of `conversion`

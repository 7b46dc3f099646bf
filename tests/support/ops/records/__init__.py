"""One record for each ufunc and function, grouped by family. The `test_op_*` suites run them all."""

from tests.support.ops.records import (
    arrangements,
    decompositions,
    factorizations,
    fourier,
    numerical,
    products,
    reductions,
    running,
    shapes,
    special_functions,
    ufuncs,
)

RECORDS = [
    *ufuncs.RECORDS,
    *reductions.RECORDS,
    *running.RECORDS,
    *numerical.RECORDS,
    *products.RECORDS,
    *factorizations.RECORDS,
    *decompositions.RECORDS,
    *fourier.RECORDS,
    *shapes.RECORDS,
    *special_functions.RECORDS,
    *arrangements.RECORDS,
]

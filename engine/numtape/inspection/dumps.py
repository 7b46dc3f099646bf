"""Writes the graphs of each differentiation into the folder that NUMTAPE_DUMP_GRAPHS names."""

import itertools
import os
import warnings

from numtape.ir import Graph
from numtape.ir.dot import Marks, dot

#: Read once. None if nothing is to be written, or nothing can be.
FOLDER = os.path.abspath(_given) if (_given := os.environ.get("NUMTAPE_DUMP_GRAPHS")) else None

_numbers = itertools.count(1)
_failures = itertools.count()


def write(graphs: dict[str, Graph]) -> None:
    """Save each as `0001-name.dot`, under the next number. A folder that cannot be written costs one warning."""
    global FOLDER
    if (folder := FOLDER) is None:
        return
    number = next(_numbers)
    try:
        os.makedirs(folder, exist_ok=True)
        for name, graph in graphs.items():
            with open(os.path.join(folder, f"{number:04}-{name}.dot"), "w", encoding="utf-8") as file:
                file.write(dot(graph, Marks()))
    except OSError as error:
        FOLDER = None
        if next(_failures) == 0:  # another thread may have failed meanwhile
            warnings.warn(
                f"numtape cannot write graphs into {folder} ({error.strerror}), and will write no more. "
                "Set NUMTAPE_DUMP_GRAPHS to a folder that can be written.",
                RuntimeWarning,
                stacklevel=1,
            )

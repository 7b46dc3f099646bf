"""Draws the pictures in docs/graphs.md. It needs Graphviz.

python tools/draw_graphs.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import numtape as nt

FOLDER = Path(__file__).parent.parent / "docs" / "pictures"


def dumps_of(code):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMTAPE_DUMP_GRAPHS": folder}, check=True)
        return {file.stem: file.read_text(encoding="utf-8") for file in Path(folder).iterdir()}


def settle(a, b):
    x, y = nt.fori_loop(0, 100, lambda i, carry: (np.sin(carry[0]), carry[1] / 2), (a, b))
    return x + y


def slope_in_a(a, b):
    return nt.grad(settle, (0, 1))(a, b)[0]


def layer(w, x):
    return np.sum(np.tanh(x @ w) ** 2)


def pictures():
    dumps = dumps_of("import numpy as np, numtape as nt; nt.grad(nt.grad(lambda x: np.log10(x)))(2.0)")
    return {
        "log10_first": dumps["0001-backward"],
        "log10_second": dumps["0002-backward"],
        "dead_adjoints": nt.trace(slope_in_a, 1.0, 2.0).to_dot(removed=True),
        "kernels": nt.trace(nt.value_and_grad(layer), np.ones((64, 32)), np.ones((500, 64))).to_dot(kernels=True),
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, source in pictures().items():
        subprocess.run(["dot", "-Tsvg", "-o", FOLDER / f"{name}.svg"], input=source.encode(), check=True)

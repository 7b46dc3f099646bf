"""The snippet in the manual's page on CUDA runs as it stands."""

import re

import numpy as np
import pytest

import numtape as nt
from tests.support.paths import ROOT


@pytest.mark.not_compiled
def test_the_snippet():
    (snippet,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/cuda.md").read_text(), re.DOTALL)
    names = {"np": np, "nt": nt}
    exec(snippet, names)
    assert names["gradient"].device == "cuda:0"
    np.testing.assert_allclose(names["gradient"].numpy(), np.full(10, 0.5), rtol=1e-6)

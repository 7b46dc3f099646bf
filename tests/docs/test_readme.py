import re
import runpy

import numpy as np

from asv_benchmarks.programs import garch
from tests.support.paths import ROOT


def test_the_first_example_gives_numpys_value_and_its_slope(tmp_path):
    script = tmp_path / "first_example.py"
    script.write_text(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL).group(1))
    names = runpy.run_path(str(script))
    theta, returns = np.array([0.1, 0.1, 0.8]), np.random.default_rng(0).normal(size=5000)
    slopes = [(garch(theta + h, returns) - garch(theta - h, returns)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(names["value"], garch(theta, returns), rtol=1e-12)
    np.testing.assert_allclose(names["gradient"], slopes, rtol=1e-6)


def test_every_page_of_the_manual_is_listed():
    listed = re.findall(r"\]\((docs/[\w.]+)\)", (ROOT / "README.md").read_text())
    assert set(listed) == {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}

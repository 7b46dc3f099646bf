"""numtape as users get it: installed by pip into a new environment, far from the checkout."""

import json
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import numpy as np
import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

GRADIENT = """
import json
import numpy as np, numtape as nt, numtape_kernels

gradient = nt.jit(nt.grad(lambda x: np.sum(np.sin(x) ** 2)))(np.arange(5.0))
print(json.dumps({"gradient": gradient.tolist(), "packages": [*nt.__path__, *numtape_kernels.__path__]}))
"""

WORKLOADS = """
from asv_benchmarks.programs import WORKLOADS
from tools import compare, peers

for name in WORKLOADS:
    for peer in ("numtape.jit", "numtape"):
        args = peers.arguments(name, 0)
        compare.check(name, args, *peers.build(peer, name, args)())
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder.resolve()
        venv.create(self.folder, symlinks=True, with_pip=True)

    def python(self, *args, cwd=None):
        """Run this environment's Python, with an empty kernel cache at first, and return what it prints."""
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        env["NUMTAPE_CACHE_DIR"] = str(self.folder / "kernel-cache")
        command = [self.folder / "bin" / "python", *args]
        done = subprocess.run(command, cwd=cwd or self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, *requirements):
        self.python("-m", "pip", "install", "--no-compile", *requirements)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that a file missing from either shows."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    (path,) = folder.glob("*.whl")
    return path


def assert_installed_and_working(environment):
    report = json.loads(environment.python("-c", GRADIENT))
    np.testing.assert_allclose(report["gradient"], np.sin(2 * np.arange(5.0)), rtol=1e-13)
    for package in map(Path, report["packages"]):
        assert package.is_relative_to(environment.folder)
        assert (package / "py.typed").is_file()


def test_wheel(environment, wheel):
    environment.install(wheel)
    assert_installed_and_working(environment)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_git_url(environment):
    """This installs the last commit, without uncommitted changes."""
    environment.install(f"git+{ROOT.as_uri()}")
    assert_installed_and_working(environment)


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="the oldest NumPy and SciPy have no wheels for this Python")
def test_oldest_dependencies(environment, wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    bounds = project["dependencies"] + project["optional-dependencies"]["examples"]
    environment.install(wheel, *(bound.replace(">=", "==") for bound in bounds))

    assert_installed_and_working(environment)
    assert "Held-out accuracy: 9" in environment.python(ROOT / "examples" / "digits.py")
    environment.python("-c", WORKLOADS, cwd=ROOT)
    environment.python("-m", "tools.compare", "--only", "rosenbrock", "--peers", "numtape.jit", "numtape", cwd=ROOT)

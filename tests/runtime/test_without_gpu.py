"""What a machine without a GPU sees of the CUDA back end. `make test-cuda` runs the rest."""

import importlib.util
import os
import pkgutil
import re
import subprocess
import sys

import numpy as np
import pytest

import numtape as nt
from numtape import ops
from numtape.ops.erasure import SizedCall
from numtape.ops.primitive import Library
from tests.support.paths import ROOT


def output_of(code, **variables):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0"} | variables
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, env=environment
    ).stdout


def test_work_on_the_cpu_never_touches_cuda():
    code = """
import sys, numpy as np, numtape as nt
nt.jit(nt.grad(lambda x: np.sum(x * x)))(nt.tensor(np.ones(3), device="cpu").to("cpu"))
print([name for name in sys.modules if "cuda" in name.split(".")])
"""
    assert output_of(code) == "[]\n"


def test_a_missing_extra_names_its_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(nt.DeviceError, match=r"(?s)not installed.*test_without_gpu.py.*pip install 'numtape\[cuda\]'"):
        nt.tensor([1.0], device="cuda:7")


def test_a_missing_gpu_or_driver_names_its_remedy():
    code = """
import numtape as nt
try:
    nt.tensor([1.0]).to("cuda")
except nt.DeviceError as error:
    print(error)
"""
    remedy = 'use device="cpu"' if importlib.util.find_spec("numba_cuda") else "pip install"
    assert remedy in output_of(code, CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "CPU", 0, None])
def test_an_unknown_device(name):
    with pytest.raises(nt.DeviceError, match='Use "cpu", "cuda" or "cuda:N"'):
        nt.tensor(np.ones(2)).to(name)


def test_the_manual_lists_every_op_that_goes_through_the_host():
    def names(kind):
        own = [sub for sub in kind.__subclasses__() if sub.__module__.startswith("numtape.")]  # tests define ops too
        return {getattr(kind, "name", None)}.union(*map(names, own))

    for module in pkgutil.walk_packages(ops.__path__, "numtape.ops."):
        importlib.import_module(module.name)
    section = (ROOT / "docs/cuda.md").read_text().split("## What goes through the host")[1]
    rows = re.findall(r"^\|.*\|(.*)\|$", section.split("\n## ")[0], re.MULTILINE)
    expanded = {None, "factor", "lstsq", SizedCall.name}  # into ops that have kernels, or one of the others
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == names(Library) - expanded


def test_a_host_tensor_is_no_cuda_array():
    assert not hasattr(nt.tensor(np.ones(2)), "__cuda_array_interface__")

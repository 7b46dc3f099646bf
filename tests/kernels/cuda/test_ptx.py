"""The kernels that the other tests have launched compile for sm_90, and so do some workloads' at full size."""

import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import numtape as nt
from asv_benchmarks.programs import WORKLOADS
from numtape.runtime.cuda.compiled import lowerable
from numtape.runtime.lower import lower
from numtape_kernels.cuda.executable import Plan
from numtape_kernels.cuda.geometry import Geometry
from numtape_kernels.cuda.source import Launch
from numtape_kernels.nest import dense_strides
from numtape_kernels.program import blocks
from tests.support.cuda.harness import GENERATED
from tests.support.paths import SCRIPTS
from tools.scaled_workloads import function

#: libdevice reduces a huge angle in double precision, on a path that others never take.
REDUCES_ANGLES = re.compile(r"libdevice\.(sin|cos|tan)f")
SINGLE = ["cross_entropy", "mlp", "attention"]


def launches_at_full_size(name):
    _, make_args, argnums = WORKLOADS[name]
    args = make_args(np.random.default_rng(0))
    graph = lowerable(nt.trace(nt.value_and_grad(function(name), argnums), *args))
    plan = Plan(lower(graph, [dense_strides(x.shape) for x in args], has_library=False), Geometry())
    return [step for step in blocks(plan.steps) if isinstance(step, Launch)]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """For each kernel, its PTX and the assembler's report."""
    full_size = [launch.kernel for name in (*SINGLE, "black_scholes") for launch in launches_at_full_size(name)]
    kernels = list(dict.fromkeys([*GENERATED, *full_size]))
    given, results = (tmp_path_factory.mktemp("ptx") / name for name in ("kernels", "results"))
    given.write_bytes(pickle.dumps(kernels))
    command = [sys.executable, SCRIPTS / "compile_kernels.py", given, results]
    subprocess.run(command, check=True, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "0"})
    return dict(zip(kernels, pickle.loads(results.read_bytes()), strict=True))


def instructions(ptx):
    return re.findall(r"^\s+(?:@\S+\s+)?([a-z][\w.]+)\s", ptx or "", re.MULTILINE)


def test_every_kernel_compiles_and_assembles(compiled):
    assert [report for ptx, report in compiled.values() if ptx is None] == []


def test_the_only_atomic_sets_a_flag_of_the_status(compiled):
    atomics = {x for ptx, _ in compiled.values() for x in instructions(ptx) if x.startswith(("atom", "red."))}
    assert atomics and all(name.endswith(".or.b32") for name in atomics)


def test_float32_stays_float32(compiled):
    assert not any("float64" in launch.kernel.text for name in SINGLE for launch in launches_at_full_size(name))
    for kernel, (ptx, _) in compiled.items():
        is_single = "float64" not in kernel.text and all(dtype != np.float64 for dtype, _ in kernel.parameters)
        if is_single and not REDUCES_ANGLES.search(kernel.text):
            assert [x for x in instructions(ptx) if "f64" in x] == [], kernel.text


def test_arithmetic_cannot_be_contracted(compiled):
    """The assembler may fuse only a product and a sum that name no rounding."""
    plain = [k for k in compiled if set(re.findall(r"libdevice\.[fd](\w+)|libdevice", k.text)) <= {"add_rn", "mul_rn"}]
    assert any("mul_rn" in kernel.text for kernel in plain)
    for kernel in plain:
        loose = [x for x in instructions(compiled[kernel][0]) if re.match(r"fma|(add|sub)\.f(32|64)", x)]
        assert loose == [], kernel.text


def test_a_softmax_and_its_adjoint_are_one_kernel_that_fills_the_card(compiled):
    large, *rest = launches_at_full_size("cross_entropy")
    assert large.blocks >= 512 and large.threads == 256
    assert [launch.blocks for launch in rest] == [1] * len(rest)
    assert " 0 bytes stack frame, 0 bytes spill stores" in compiled[large.kernel][1]

"""Modules and optimizers on a device train as on the CPU."""

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cuda.device import Memory
from tests.support.cuda.harness import STRICT, assert_alike, on
from tests.support.models import batch, bits, eager_step, network, whole_step

pytestmark = pytest.mark.not_compiled


def trained(device, step, make_optimizer):
    model = network().to(device)
    optimizer = make_optimizer(model)
    for seed in range(2):
        step(model, optimizer, *on(device, *batch(seed)))
    return model, optimizer


@pytest.mark.parametrize(
    ("step", "make_optimizer"),
    [
        (eager_step, lambda model: nt.optim.SGD(model, 0.1, 0.9)),
        (whole_step, lambda model: nt.optim.Adam(model, 0.1, eps=0.01)),
        (nt.jit(whole_step), lambda model: nt.optim.Adam(model, 0.1, eps=0.01)),
    ],
    ids=["backward", "grad", "jit"],
)
def test_training(step, make_optimizer):
    found, expected = ([x.state_dict() for x in trained(device, step, make_optimizer)] for device in (STRICT, "cpu"))
    assert_alike(found, expected)
    assert {value.device for state in found for value in state.values()} == {STRICT}


def test_a_compiled_step_reads_back_nothing_but_its_status(monkeypatch):
    step, read, counts = nt.jit(whole_step), Memory.read, []
    model, optimizer = trained(STRICT, step, nt.optim.Adam)
    monkeypatch.setattr(Memory, "read", lambda *args: (counts.append(args[2]), read(*args))[1])
    step(model, optimizer, *on(STRICT, *batch()))
    assert counts == [1]


def test_state_goes_through_a_file_to_any_device(tmp_path):
    path, there, here = tmp_path / "model.safetensors", network(1).to(STRICT), network(2)
    nt.save(there.state_dict(), path)
    here.load_state_dict(nt.load(path))
    back = network(3).to(STRICT)
    back.load_state_dict(nt.load(path))
    assert bits(here) == bits(back) == bits(network(1))
    assert {x.device for x in back.parameters()} == {STRICT}


def test_a_module_on_the_host_does_not_meet_a_batch_on_a_device():
    with pytest.raises(nt.DeviceError, match=r"\.to\("):
        network()(nt.tensor(np.ones((2, 3)), device=STRICT))

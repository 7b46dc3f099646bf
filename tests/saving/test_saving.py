"""Saved files: their promised form, damage, interrupted saves, and resumed training."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import numtape as nt
from tests.support.models import batch, bits, eager_step, network, whole_step

#: They must load for ever, so never write them again.
VERSION_1, VERSION_2 = (Path(__file__).with_name(f"version_{number}.safetensors") for number in (1, 2))


def everything():
    return {
        "model": {"layer.weight": nt.tensor([[1.5, -2.0]], dtype=np.float32), "count": nt.tensor(3)},
        "arrays": [np.arange(6, dtype=np.int16).reshape(2, 3).T, np.zeros((0, 2), bool), np.array([1 + 2j])],
        "scalars": (np.float64(0.1), np.complex64(1j), np.array(2, np.uint8)),
        "python": {"z": None, "big": 2**100, "yes": True, "text": "é", "floats": [0.1, -0.0, np.inf, np.nan], "": {}},
    }


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_a_file_of_every_version_loads(path):
    assert repr(nt.load(path)) == repr(everything())


def test_the_form_of_a_file(tmp_path):
    nt.save(everything(), tmp_path / "state")
    with safetensors.safe_open(tmp_path / "state", "numpy") as new, safetensors.safe_open(VERSION_2, "numpy") as old:
        assert new.metadata() == old.metadata()
        assert json.loads(new.metadata()["numtape_format"])["version"] == 2
        text, _, checksum = new.metadata()["numtape_format"].rpartition(',"crc32":')
        assert checksum == f"{zlib.crc32(text.encode())}}}"
        assert new.get_tensor("model.layer.weight").tolist() == [[1.5, -2.0]]
        assert new.get_tensor("arrays.0").tolist() == [[0, 3], [1, 4], [2, 5]]
        assert new.get_tensor("arrays.2").tolist() == [[1, 2]]
    assert repr(nt.load(tmp_path / "state")) == repr(everything())


def test_equal_states_give_equal_files(tmp_path):
    for name in "ab":
        nt.save(everything(), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("metadata", [None, {"format": "pt", "config": '{"version":1,"state":{"a":1}}'}])
def test_other_safetensors_files_load(tmp_path, metadata):
    state = {name: value.numpy() for name, value in network(1).state_dict().items()}
    safetensors.numpy.save_file(state, tmp_path / "state", metadata)
    model = network()
    model.load_state_dict(nt.load(tmp_path / "state"))
    assert bits(model) == bits(state)


@pytest.mark.parametrize("original", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_damage_is_an_error(tmp_path, original):
    whole, path = original.read_bytes(), tmp_path / "state"
    flipped = whole[:-1] + bytes([whole[-1] ^ 1])
    edits = [
        (b"numtape_format", b"numtape_formad"),
        (b'version\\":1', b'version\\":0'),
        (b'version\\":2', b'version\\":1'),
    ]
    edited = [whole.replace(old, new) for old, new in edits if old in whole]
    for contents in (flipped, *edited, whole + b"0", b"not a state", *(whole[:n] for n in range(0, len(whole), 7))):
        path.write_bytes(contents)
        with pytest.raises(nt.StateError, match=r"state is cut short, damaged, or not a safetensors file"):
            nt.load(path)
    path.write_bytes(re.sub(rb'(version\\":)\d', rb"\g<1>3", whole))
    with pytest.raises(nt.StateError, match="format version 3, and this release reads up to 2"):
        nt.load(path)
    with pytest.raises(FileNotFoundError):
        nt.load(tmp_path / "nothing")


@pytest.mark.parametrize("state", [everything(), {"epoch": 777001, "rate": 0.1}, {}], ids=["all", "numbers", "empty"])
def test_every_flipped_bit_is_an_error(tmp_path, state):
    nt.save(state, path := tmp_path / "state")
    whole, accepted = path.read_bytes(), []
    with path.open("r+b", buffering=0) as file:
        for position, byte in enumerate(whole):
            for bit in range(8):
                os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), position)
                with contextlib.suppress(nt.StateError):
                    accepted.append((position, bit, nt.load(path)))
            os.pwrite(file.fileno(), bytes([byte]), position)

    assert accepted == []
    assert repr(nt.load(path)) == repr(state)


@pytest.mark.parametrize(("old", "new"), [(b'"F32"', b'"I32"'), (b'"shape":[3,2]', b'"shape":[2,3]')])
def test_another_dtype_or_shape_of_the_same_size_is_an_error(tmp_path, old, new):
    (tmp_path / "state").write_bytes(VERSION_2.read_bytes().replace(old, new))
    with pytest.raises(nt.StateError, match="but was saved as"):
        nt.load(tmp_path / "state")


@pytest.mark.parametrize(
    "state", [{"a": {1: 2}}, {"a": network()}, {"a": np.array(["x"])}, {"a.b": np.ones(1), "a": {"b": np.ones(1)}}, []]
)
def test_what_cannot_be_saved_leaves_no_file(tmp_path, state):
    with pytest.raises((TypeError, ValueError), match=r"save cannot write a|the name a\.b is taken|takes a dict"):
        nt.save(state, tmp_path / "state")
    assert not os.listdir(tmp_path)


def test_a_save_keeps_links_and_permissions(tmp_path):
    (tmp_path / "ordinary").touch()
    (tmp_path / "link").symlink_to("state")
    nt.save({"a": 1}, tmp_path / "link")
    assert (tmp_path / "state").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    (tmp_path / "state").chmod(0o640)
    nt.save({"a": 2}, tmp_path / "link")

    assert (nt.load(tmp_path / "state"), (tmp_path / "state").stat().st_mode & 0o777) == ({"a": 2}, 0o640)
    assert sorted(os.listdir(tmp_path)) == ["link", "ordinary", "state"]


KILLED_HALFWAY = """
import resource, signal, sys
import numpy as np, numtape as nt, safetensors.numpy
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
nt.save({"new": np.ones(100_000)}, sys.argv[1])
"""


def test_a_save_that_is_killed_halfway_leaves_the_old_file(tmp_path):
    nt.save({"old": 1}, tmp_path / "state")
    done = subprocess.run([sys.executable, "-c", KILLED_HALFWAY, tmp_path / "state"])

    assert done.returncode == -signal.SIGXFSZ
    assert nt.load(tmp_path / "state") == {"old": 1}


@pytest.mark.parametrize("step", [eager_step, nt.jit(whole_step)], ids=["eager", "jit"])
@pytest.mark.parametrize("make", [lambda p: nt.optim.SGD(p, 0.1, 0.9), nt.optim.Adam], ids=["SGD", "Adam"])
def test_resumed_training_has_the_same_bits(tmp_path, step, make):
    def train(model, optimizer, rng):
        for _ in range(3):
            step(model, optimizer, *batch(rng.integers(1000)))
            optimizer.lr *= 0.9
        return bits(model), bits(optimizer)

    model, rng = network(), np.random.default_rng(0)
    optimizer = make(model.parameters())
    train(model, optimizer, rng)
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": rng.bit_generator.state}
    nt.save(state, tmp_path / "state")
    uninterrupted = train(model, optimizer, rng)

    model, rng, state = network(1), np.random.default_rng(1), nt.load(tmp_path / "state")
    optimizer = make(model.parameters())
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    rng.bit_generator.state = state["rng"]
    assert train(model, optimizer, rng) == uninterrupted

"""`DataParallel` on real ranks, each with another hash seed. One launch serves most of the tests."""

import gzip
import re

import numpy as np
import pytest

import numtape as nt
from asv_benchmarks.replicas import launch
from tests.support.models import bits
from tests.support.paths import ROOT, SCRIPTS

pytestmark = pytest.mark.slow

PROGRAMS = SCRIPTS / "rank_programs.py"


def results(folder, ranks, *names, **environment):
    job = launch(ranks, "-W", "error", PROGRAMS, folder, *names, **environment)
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    found = [nt.load(folder / str(rank)) for rank in range(ranks)]
    return {name: [own[name] for own in found] for name in names}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    names = ("order_of_a_set", "mismatches", "drift", "training", "mean_gradient", "unused", "traffic", "mistakes")
    return results(tmp_path_factory.mktemp("ranks"), 4, *names, "own_data", "idle")


def entries(error):
    """The lines of a `ReplicaMismatchError`, by name and without the hashes."""
    assert error.startswith("ReplicaMismatchError: ")
    return dict(re.findall(r"^  ([\w., \[\]]+): (.*)$", re.sub(r" with hash \w+", "", error.split("\n  at ")[0]), re.M))


def test_buffers_built_in_the_order_of_a_set_are_caught_on_every_rank(ranks):
    orders = [found["order"] for found in ranks["order_of_a_set"]]
    differing = [f"table{position}" for position, kinds in enumerate(zip(*orders, strict=True)) if len(set(kinds)) > 1]
    assert differing
    for found in ranks["order_of_a_set"]:
        assert list(entries(found["fault"])) == differing
        assert found["named"] is None, "a mere difference in order is harmless"


def test_a_broadcast_goes_by_name(ranks):
    for found, other in zip(ranks["order_of_a_set"], ranks["mismatches"], strict=True):
        values = {name: value[0] for name, value in found["broadcast"].items()}
        assert values == {"sine": 0.1, "cosine": 1.1, "ramp": 2.1, "step": 3.1, "noise": 4.1, "weight": 1}
        assert bits(other["blank"]) == bits(nt.nn.Linear(2, 2).initialize(0))


def test_a_mismatch_lists_the_entries_and_the_ranks(ranks):
    scalar, pair = "parameter, float64 of shape ()", "buffer, float64 of shape (2,)"
    for found in ranks["mismatches"]:
        assert entries(found["verify"]) == {
            "extra": f"{scalar} on rank 0; missing on ranks 1, 2, 3",
            "last_bit": f"{scalar} on ranks 0, 1, 2; {scalar} on rank 3",
            "shaped": f"{pair} on ranks 0, 2, 3; buffer, float64 of shape (3,) on rank 1",
            "typed": f"{pair} on ranks 0, 1, 3; buffer, int64 of shape (2,) on rank 2",
        }
        assert list(entries(found["broadcast"])) == ["extra", "shaped", "typed"]
        assert entries(found["settings"]) == {"shards": "4 on ranks 0, 1, 2; 5 on rank 3"}


def test_drift_is_caught_on_request_and_unasked(ranks):
    for found in ranks["drift"]:
        assert found["steps"][:2] == [None, None]
        assert list(entries(found["steps"][2])) == list(entries(found["verify"])) == ["3.bias"]


@pytest.mark.parametrize("mode", ["jit", "backward"])
def test_training_has_the_same_bits_on_any_number_of_ranks(ranks, mode):
    alone = ranks["training"][0][f"{mode} on 1"]
    for size in (2, 3, 4):
        for found in ranks["training"][:size]:
            assert bits(found[f"{mode} on {size}"]) == bits(alone)
    assert alone["1.num_batches_tracked"] == 3
    assert np.all(alone["1.running_mean"] != 0)
    for name, value in ranks["training"][0]["jit on 1"].items():
        np.testing.assert_allclose(alone[name], value, atol=1e-10)


def test_uneven_shards_give_the_gradient_of_the_whole_batch(ranks):
    for found in ranks["mean_gradient"]:
        for name, expected in found["expected"].items():
            np.testing.assert_allclose(found["found"][name], expected, atol=1e-15, strict=True)


def test_what_only_some_ranks_use(ranks):
    for found in ranks["unused"]:
        assert (found["always"].tolist(), found["sometimes"].tolist(), found["never"]) == ([3], [0.5], None)
        assert (found["always"].dtype, found["constant"], found["seen"]) == (np.float32, 0.1, 2.5)


def test_backward_averages_over_ranks_that_have_their_own_data(ranks):
    for found in ranks["own_data"]:
        for name, expected in found["expected"].items():
            np.testing.assert_allclose(found["found"][name], expected, atol=1e-15, strict=True)
        assert bits(found["state"]) == bits(ranks["own_data"][0]["state"])
        assert (found["state"]["1.num_batches_tracked"], found["forward alone"]) == (8, None)
        assert list(entries(found["tampered"])) == ["1.running_var"]
        assert found["transform"].startswith("UnsupportedError")
    assert ranks["idle"] == [[2, None]] * 4


def test_no_more_moves_than_in_a_reduce_scatter_and_an_all_gather(ranks):
    assert ranks["traffic"] == [2 * 80_000 * 3 // 4] * 4


def test_a_mistake_on_one_rank_raises_on_all_and_changes_nothing(ranks):
    for rank, found in enumerate(ranks["mistakes"]):
        assert found["failure"].startswith("ZeroDivision" if rank == 1 else "Error: rank 1 failed with ZeroDivision")
        assert list(entries(found["counts"])) == ["1.num_batches_tracked"]
        assert entries(found["lengths"]) == {"the batch": "20 long on ranks 0, 1; 21 long on ranks 2, 3"}
        assert list(entries(found["contents"])) == ["batch[0]"]
        assert entries(found["out of step"]) == {"rank 0": "comparing the replicas", "ranks 1, 2, 3": "at step 4"}
        assert (found["unchanged"], found["afterwards"]) == (True, None)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("exception", "KeyError: 'a key that is missing'\nThis ends the job, from rank 1 of 2."),
        ("early_exception", "not a NoneType"),
        ("death", "signal 9"),
        ("early_exit", "rank 1 exited, while rank 0 was comparing the replicas"),
    ],
)
def test_the_end_of_one_rank_ends_the_job(tmp_path, name, cause):
    job = launch(2, PROGRAMS, tmp_path, name, timeout=60)

    assert job.returncode != 0
    assert cause in job.stdout + job.stderr
    assert "TIMED OUT" not in job.stdout + job.stderr


def test_an_exception_before_mpi_has_started_ends_the_job():
    program = "import os, numtape as nt; 1 / int(os.environ['PMI_RANK']); nt.distributed.DataParallel(nt.nn.Module())"
    job = launch(2, "-c", program, timeout=60)

    assert job.returncode != 0
    assert "ZeroDivisionError: division by zero\nThis ends the job, from rank 0 of 2." in job.stderr
    assert "TIMED OUT" not in job.stdout + job.stderr


WRITER = """
import atexit, gzip, os, sys, threading
import numtape as nt
rank, folder, moment = os.environ["PMI_RANK"], *sys.argv[1:]
log, packed = open(f"{folder}/log{rank}", "w"), gzip.open(f"{folder}/packed{rank}", "wt")
log.write("kept"), packed.write("kept"), atexit.register(packed.close)
assert (rank, moment) != ("1", "before")
replicas = nt.distributed.DataParallel(nt.nn.Module())
if moment == "stuck":
    threading.Thread(target=threading.Event().wait).start()
assert rank != "1"
replicas.verify()
"""


@pytest.mark.parametrize(
    ("moment", "kept"), [("before", ["log1", "packed1"]), ("after", ["log0", "log1", "packed1"]), ("stuck", ["log1"])]
)
def test_a_failure_loses_no_file_that_can_be_saved(tmp_path, moment, kept):
    job = launch(2, "-c", WRITER, tmp_path, moment, timeout=60)

    assert job.returncode != 0
    assert "AssertionError\nThis ends the job, from rank 1 of 2." in job.stderr
    assert "TIMED OUT" not in job.stdout + job.stderr
    for name in kept:
        contents = (tmp_path / name).read_bytes()
        assert (gzip.decompress(contents) if name.startswith("packed") else contents) == b"kept"


@pytest.mark.parametrize(("page", "ranks"), [("models.md", 1), ("replicas.md", 2)])
def test_the_snippets_of_the_manual_run(tmp_path, page, ranks):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join([f"import os; os.chdir({str(tmp_path)!r})", *snippets]))
    job = launch(ranks, "-W", "error", tmp_path / "page.py")

    assert snippets
    assert (job.returncode, job.stderr) == (0, ""), job.stderr


def test_the_example_prints_the_same_checksum_on_one_rank_and_on_two():
    one, two = (launch(ranks, "examples/digits_replicas.py") for ranks in (1, 2))

    assert (one.returncode, one.stderr) == (two.returncode, two.stderr) == (0, "")
    assert one.stdout == two.stdout
    assert float(re.search(r"accuracy: ([\d.]+)%\nChecksum of the model: \w{16}\n", one.stdout)[1]) > 95

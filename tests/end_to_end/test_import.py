"""Importing numtape changes nothing in a process that uses no replicas, even under an MPI launcher."""

import os
import subprocess
import sys

import pytest

LAUNCHERS = [{}, {"PMI_RANK": "0", "PMI_SIZE": "2"}, {"OMPI_COMM_WORLD_RANK": "0", "PMIX_RANK": "0"}]

COMPARISON = """
import builtins, gc, locale, logging, os, random, signal, sys, threading, warnings
import numpy as np
import scipy.special  # which adds a filter for a warning of its own

def settings():
    return {
        "hooks": [sys.excepthook, sys.unraisablehook, sys.displayhook, threading.excepthook, warnings.showwarning],
        "tracing": [sys.gettrace(), sys.getprofile(), sys.getrecursionlimit(), sys.getswitchinterval()],
        "imports": [*sys.path, *sys.meta_path, *sys.path_hooks, sys.getdlopenflags()],
        "builtins": dict(vars(builtins)),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "logging": [logging.root.level, *logging.root.handlers],
        "numpy": [np.geterr(), np.get_printoptions(), np.getbufsize(), np.random.get_state()[1].tolist()],
        "random": random.getstate(),
        "collector": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), *gc.callbacks],
        "threads": threading.enumerate(),
        "locale": locale.setlocale(locale.LC_ALL),
        "MPI": "mpi4py" in sys.modules,
    }

before = settings()
import numtape, numtape.distributed
print({name: [x for x in now if x not in before[name]] for name, now in settings().items() if now != before[name]})
"""


def run(program, launcher, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    return subprocess.run(command, env=environment | launcher, capture_output=True, text=True)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_no_setting_of_the_process_changes(launcher):
    done = run(COMPARISON, launcher)
    assert (done.stdout, done.stderr) == ("{}\n", "")


def test_an_uncaught_exception_ends_the_process_as_usual(tmp_path):
    done = run(
        "import sys, numtape; log = open(sys.argv[1], 'w'); log.write('kept'); 1 / 0", LAUNCHERS[1], tmp_path / "log"
    )

    assert (done.returncode, (tmp_path / "log").read_text()) == (1, "kept")
    assert done.stderr.endswith("ZeroDivisionError: division by zero\n")


@pytest.mark.parametrize(
    "program",
    [
        "import numtape as nt\ndef main(): nt.distributed.DataParallel(None)",
        "import numtape; exec('from numtape.distributed import DataParallel')",
    ],
    ids=["named by the importer", "imported later"],
)
def test_a_rank_that_will_use_replicas_is_guarded_from_the_start(program):
    program += "\nimport sys; print(sys.excepthook is sys.__excepthook__)"
    assert [run(program, launcher).stdout for launcher in LAUNCHERS[:2]] == ["True\n", "False\n"]

"""All that needs a GPU, in one command that needs no network: the device tests, then the timings.

    python -m tools.gpu [--no-tests] [--only NAME ...] [--peers PEER ...]

The tests include one that the workloads repeat bit for bit. The first table sets memory-bound kernels beside
the driver's own copy. The second times value and gradient at sizes that fill a card of 40 GB, each cell in a
process of its own. With NUMBA_ENABLE_CUDASIM=1 the sizes are tiny, there are no peers, and the times mean nothing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np

import numtape as nt
from asv_benchmarks.programs import WORKLOADS
from numtape.runtime import devices
from tools import peers, scaled_workloads

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"
RIVALS = ["jax.jit", "torch.compile", "torch"]
SCALES = {
    "rosenbrock": 1000,
    "hierarchical_logit": 500,
    "black_scholes": 1000,
    "cross_entropy": 1500,
    "gaussian_mixture": 700,
    "nbody_energy": 1500,
    "mlp": 800,
    "attention": 400,
    "lorenz96": 4000,
    "heat": 250,
    "kalman": 250,
    "garch": 1000,
}


def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


#: Each with how many times its operand's bytes it must move.
MEMORY_BOUND = {
    "elementwise": (lambda x: np.tanh(x) * 2 + x, 2),
    "sum": (lambda x: np.sum(x * x), 1),
    "row sums": (lambda x: x.sum(axis=1), 1),
    "column sums": (lambda x: x.sum(axis=0), 1),
    "softmax": (softmax, 2),
}


def wait():
    card = devices.opened("cuda:0").card
    with card.current():
        card.synchronize()


def is_enough(samples):
    """An eager loop takes many seconds, and then one sample must do."""
    return sum(samples) > (0.5 if len(samples) >= 5 else 10)


def seconds(call, finish=wait):
    """The median, after a first call that compiles."""
    samples = []
    while len(samples) < 2 or not (IS_SIMULATED or is_enough(samples[1:])):
        start = time.perf_counter()
        call()
        finish()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def bandwidths():
    x = nt.tensor(
        np.random.default_rng(0).random((6, 9) if IS_SIMULATED else (2**18, 2**10), np.float32), device="cuda"
    )
    card = devices.opened("cuda:0").card
    source, target = blocks = card.allocate(x.nbytes), card.allocate(x.nbytes)

    def copy():
        with card.current():
            target.flat(x.dtype).copy_to_device(source.flat(x.dtype))

    peak = len(blocks) * source.flat(x.dtype).nbytes / seconds(copy)
    print(f"| kernel | GB/s | of the copy |\n|---|---|---|\n| copy | {peak / 1e9:.4g} | |")
    for name, (f, passes) in MEMORY_BOUND.items():
        rate = passes * x.nbytes / seconds(lambda compiled=nt.jit(f): compiled(x))  # noqa: B008
        print(f"| {name} | {rate / 1e9:.4g} | {rate / peak:.0%} |", flush=True)


def measure(peer, name):
    args, finish = scaled_workloads.arguments(name, 1 if IS_SIMULATED else SCALES[name]), wait
    if peer.startswith("numtape"):
        step = nt.value_and_grad(scaled_workloads.function(name, is_short=IS_SIMULATED), WORKLOADS[name][2])
        step, placed = nt.jit(step) if peer == "numtape.jit" else step, [nt.tensor(x, device="cuda") for x in args]

        def call():
            return step(*placed)
    else:
        if peer == "jax.jit":
            import jax

            assert jax.default_backend() == "gpu", "JAX sees no GPU"
            jax.config.update("jax_default_matmul_precision", "highest")  # the others do not use TF32 either
            finish = tuple  # its call waits
        else:
            import torch

            torch.set_default_device("cuda")
            finish = torch.cuda.synchronize
        if (call := peers.build(peer, name, args)) is None:
            return {}
    median, (value, gradients) = seconds(call, finish), call()
    return {"median": median, "summary": [float(value), *(float((x * x).sum()) for x in gradients)]}


def cell(peer, name):
    try:
        command = [sys.executable, "-m", "tools.gpu", "--cell", peer, name]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    except subprocess.TimeoutExpired:
        return {"error": "no answer in 300 s"}
    if done.returncode:
        return {"error": (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1]}
    return json.loads(done.stdout.splitlines()[-1])


def workloads(names, columns):
    """Returns whether every cell ran, and agreed with the first of its row."""
    print("\n| program |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    ratios, is_sound = [], True
    for name in names:
        row = {peer: cell(peer, name) for peer in columns}
        timed = [result for result in row.values() if "median" in result]
        for result in timed:
            if not np.allclose(result["summary"], timed[0]["summary"], rtol=5e-3, atol=0):
                result["error"] = "another value or gradient"
        is_sound &= not any("error" in result for result in row.values())
        shown = [
            f"FAILED {x['error'][:60]}" if "error" in x else f"{x['median'] * 1e3:.4g} ms" if x else "-"
            for x in row.values()
        ]
        print(f"| {name} |", " | ".join(shown), "|", flush=True)
        theirs = [row[peer]["median"] for peer in RIVALS if "median" in row.get(peer, {})]
        if theirs and "median" in row.get("numtape.jit", {}):
            ratios.append(min(theirs) / row["numtape.jit"]["median"])
    if ratios:
        print(
            f"numtape.jit: {statistics.geometric_mean(ratios):.2f}x the fastest peer (geometric mean of {len(ratios)})"
        )
    return is_sound


def main():
    ours = ["numtape.jit", "numtape"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="+", choices=ours + RIVALS, default=ours if IS_SIMULATED else ours + RIVALS)
    parser.add_argument("--cell", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cell:
        print(json.dumps(measure(*options.cell)))
        return
    try:
        devices.opened("cuda:0")
    except nt.DeviceError as error:
        sys.exit(str(error))
    tests = [sys.executable, "-m", "pytest", "-q", "tests/kernels/cuda"]
    has_passed = options.no_tests or subprocess.run(tests).returncode == 0
    is_sound = workloads(options.only, options.peers)  # first, while this process holds no memory on the card
    print()
    bandwidths()
    sys.exit(not (has_passed and is_sound))


if __name__ == "__main__":
    main()

"""What each rank runs for test_replicas.py: `rank_programs.py FOLDER NAME...`. It saves what each function returns."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
from mpi4py import MPI

import numtape as nt
from numtape import nn
from numtape.distributed import DataParallel

WORLD = MPI.COMM_WORLD
RANK = WORLD.rank
KINDS = ("sine", "cosine", "ramp", "step", "noise")


def raised(action, *args, **kwargs):
    try:
        action(*args, **kwargs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def network(seed=0):
    return nn.Sequential(nn.Linear(3, 5), nn.BatchNorm(5), np.tanh, nn.Linear(5, 2)).initialize(seed)


def batch(step, size=22):
    rng = np.random.default_rng(step)
    return rng.normal(size=(size, 3)), rng.integers(2, size=size)


def loss(model, x, y):
    return nn.cross_entropy(model(x), y)


def backward(model, *shard):
    value = loss(model, *shard)
    value.backward()
    return value


class Tables(nn.Module):
    """The fault: it builds its constant buffers in the order of a set."""

    def __init__(self, *, by_position):
        self.weight = nn.Parameter(np.ones(2))
        for position, kind in enumerate(set(KINDS)):
            self.register_buffer(f"table{position}" if by_position else kind, np.full(2, KINDS.index(kind) + 0.1))


def order_of_a_set():
    harmless, faulty = Tables(by_position=False), Tables(by_position=True)
    found = {"order": list(set(KINDS)), "named": raised(DataParallel, harmless), "fault": raised(DataParallel, faulty)}
    with nt.no_grad():
        harmless.sine[...] += RANK
    DataParallel(harmless, sync="broadcast")
    return found | {"broadcast": harmless.state_dict()}


def mismatches():
    model = nn.Module()
    model.register_buffer("shaped", np.zeros(2 + (RANK == 1)))
    model.register_buffer("typed", np.zeros(2, np.int64 if RANK == 2 else np.float64))
    model.equal, model.last_bit = nn.Parameter(np.nan), nn.Parameter(np.nextafter(1, 2) if RANK == 3 else 1.0)
    if RANK == 0:
        model.extra = nn.Parameter(0.0)
    layer = nn.Linear(2, 2)
    return {
        "verify": raised(DataParallel, model),
        "broadcast": raised(DataParallel, model, sync="broadcast"),
        "settings": raised(DataParallel, network(), shards=4 + RANK // 3),
        "blank": DataParallel(layer.initialize(0) if RANK == 0 else layer, sync="broadcast").module.state_dict(),
    }


def drift():
    replicas = DataParallel(model := network(), verify_every=3)
    with nt.no_grad():
        model[3].bias[0] += RANK == 2
    steps = [raised(replicas.average, nt.grad(loss), *batch(step)) for step in range(3)]
    return {"steps": steps, "verify": raised(replicas.verify)}


def training():
    """On the first 1, 2, 3 and 4 ranks."""
    states, gradient = {}, nt.jit(nt.value_and_grad(loss))
    for size in range(1, WORLD.size + 1):
        comm = WORLD.Split(0 if size > RANK else MPI.UNDEFINED)
        for mode, f in (("jit", gradient), ("backward", backward)) if size > RANK else ():
            replicas = DataParallel(model := network(), comm, shards=8, verify_every=1)
            optimizer = nt.optim.Adam(model.parameters(), 0.1, eps=1e-3)
            for step in range(3):
                optimizer.zero_grad()
                result = replicas.average(f, *batch(step))
                optimizer.step(result[1] if mode == "jit" else None)
            states[f"{mode} on {size}"] = model.state_dict() | {"loss": result[0] if mode == "jit" else result}
    return states


def mean_gradient():
    value, gradients = DataParallel(network().eval()).average(nt.value_and_grad(loss), *batch(0))
    expected, whole = nt.value_and_grad(loss)(network().eval(), *batch(0))
    return {"found": gradients.state_dict() | {"loss": value}, "expected": whole.state_dict() | {"loss": expected}}


def unused():
    model = nn.Module()
    model.always, model.sometimes, model.never = (nn.Parameter(np.ones(1, np.float32)) for _ in range(3))
    model.register_buffer("constant", 0.1)
    model.register_buffer("seen", 0.0)

    def step(model, x):
        if x[0] >= 2:
            model.seen = x[0]
        np.sum(model.always * x + (model.sometimes if x[0] == 3 else 0)).backward()

    replicas = DataParallel(model)
    for _ in range(2):
        replicas.average(step, np.arange(4.0))
    return {name: p.grad for name, p in model.named_parameters()} | {"constant": model.constant, "seen": model.seen}


def own_data():
    """As PyTorch's users write it: each rank calls the wrapper on its own data, and then `backward`."""
    replicas, alone = DataParallel(network(), verify_every=1), [network() for _ in range(WORLD.size)]
    optimizer = nt.optim.SGD(replicas.parameters(), 0.1)
    for rank, model in enumerate(alone):
        backward(model, *batch(rank))
    backward(replicas, *batch(RANK))
    found = {name: p.grad for name, p in replicas.named_parameters()} | {"mean": replicas.module[1].running_mean.copy()}
    expected = {name: sum(dict(m.named_parameters())[name].grad for m in alone) / 4 for name in list(found)[:-1]}
    expected["mean"] = sum(m[1].running_mean for m in alone) / 4
    for step in range(1, 4):
        optimizer.step()
        optimizer.zero_grad()
        values = [loss(replicas, *batch(10 * step + RANK, size)) for size in (5 + RANK, 7)]
        for value in values:
            value.backward()
    if RANK == 0:
        with nt.no_grad():
            replicas.eval()(batch(0)[0])
    replicas.train()(batch(RANK)[0])
    errors = {"forward alone": raised(replicas.verify), "transform": raised(nt.grad(replicas), batch(0)[0])}
    state = replicas.state_dict()
    replicas(batch(RANK)[0])
    if RANK == 1:
        replicas.module[1].running_var[0] = 0
    return errors | {"found": found, "expected": expected, "state": state, "tampered": raised(replicas.verify)}


class Expert(nn.Module):
    def __init__(self):
        self.weight, self.never = nn.Parameter(2.0), nn.Parameter(0.0)

    def forward(self, x):
        return x * self.weight if RANK == 3 else x


def idle():
    """Three ranks use no parameter at all."""
    DataParallel(model := Expert())(nt.tensor(8.0, requires_grad=True)).backward()
    return [model.weight.grad, model.never.grad]


def traffic():
    """The bytes that this rank sends to others in one step, for a gradient of 80,000."""
    sent = []

    class Counting(MPI.Intracomm):
        def Dup(self):
            return Counting(super().Dup())

        def Alltoallv(self, send, receive):
            sent.append(send[0].nbytes * (self.size - 1) // self.size)
            super().Alltoallv(send, receive)

        def Allgather(self, send, receive):
            sent.append(send.nbytes * (self.size - 1))
            super().Allgather(send, receive)

    model = nn.Embedding(100, 100).initialize(0)
    DataParallel(model, Counting(WORLD), shards=16).average(nt.grad(lambda m, i: m(i).sum()), np.arange(16))
    return sum(sent)


def mistakes():
    replicas = DataParallel(model := network())
    before = model.state_dict()

    def failing(model, x, y):
        backward(model, x, y)
        return 1 / (RANK - 1)

    def counting(model, x, y):
        model[1].num_batches_tracked += RANK

    return {
        "contents": raised(DataParallel(model).average, nt.grad(loss), batch(RANK // 3)[0], batch(0)[1]),
        "failure": raised(replicas.average, failing, *batch(0)),
        "counts": raised(replicas.average, counting, *batch(0)),
        "lengths": raised(replicas.average, nt.grad(loss), *batch(0, 20 + RANK // 2)),
        "out of step": raised(replicas.average, loss, *batch(0)) if RANK else raised(replicas.verify),
        "unchanged": model[0].weight.grad is None and repr(before) == repr(model.state_dict()),
        "afterwards": raised(replicas.verify),
    }


def on_a_gpu():
    states = {}
    for device in ("cuda", "cpu"):
        model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm(2)).initialize(RANK).to(device)
        replicas, optimizer = DataParallel(model, sync="broadcast"), nt.optim.SGD(model.parameters(), 0.1, 0.9)
        _, gradients = replicas.average(nt.jit(nt.value_and_grad(loss)), *batch(0, 4))
        nt.jit(optimizer.step)(gradients)
        backward(replicas, *batch(RANK, 2))
        optimizer.step()
        replicas.verify()
        states[device] = model.state_dict()
        states[f"{device} devices"] = sorted({x.device for x in (*model.state_dict().values(), gradients[0].bias)})
    return states


def _ending(end, wait=DataParallel.verify):
    replicas = DataParallel(nn.Module())
    if RANK == 1:
        end()
    wait(replicas)


def exception():
    _ending(lambda: {}["a key that is missing"], wait=lambda replicas: WORLD.Barrier())


def early_exception():
    DataParallel(nn.Sequential(None) if RANK == 1 else nn.Module())


def death():
    _ending(lambda: os.kill(os.getpid(), signal.SIGKILL))


def early_exit():
    _ending(sys.exit)


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)  # Numba's simulator waits for its threads by spinning
    nt.save({name: globals()[name]() for name in sys.argv[2:]}, Path(sys.argv[1], str(RANK)))

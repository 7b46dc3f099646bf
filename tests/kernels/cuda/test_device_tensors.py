"""Tensors on a device behave as on the CPU: moves, views, writes, versions, transforms, errors and memory."""

import copy
import pickle
import warnings

import numpy as np
import pytest

import numtape as nt
from numtape.runtime import devices
from numtape_kernels.cuda.device import Memory
from tests.support.cuda.harness import (
    IS_SIMULATED,
    LAUNCHED,
    STRICT,
    assert_alike,
    check,
    modes,
    on,
    simulated_only,
    through_the_host,
)

X = np.linspace(0.5, 2, 12).reshape(3, 4)


def test_a_tensor_knows_its_device():
    x = nt.tensor(X, dtype=np.float32, device="cuda")
    assert (x.device, x.T.device, np.zeros_like(x).device, x.sum().device) == ("cuda:0",) * 4
    assert x.to("cuda:0") is x and x.to("cpu").device == "cpu" and nt.tensor(x).device == "cuda:0"
    assert repr(x[0, :2].astype(int)) == "tensor([0, 0], device='cuda:0')"
    for same in (x.to("cpu"), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        np.testing.assert_array_equal(same.numpy(), X.astype(np.float32), strict=True)
    assert x[1, 2].item() == np.float32(X[1, 2]) and not np.asarray(x).flags.writeable


@pytest.mark.parametrize("data", [np.zeros((0, 3)), np.array(2.5), X.T, X[::-1, ::2], np.broadcast_to(X[0], (2, 4))])
def test_any_layout_goes_there_and_back(data):
    x = nt.tensor(data, device=STRICT)
    x += 1
    np.testing.assert_array_equal(x.numpy(), data + 1, strict=True)


def test_gradients_come_back_through_moves():
    host, there = nt.tensor(X, requires_grad=True), nt.tensor(X, requires_grad=True, device=STRICT)
    ((host.to(STRICT) * there).to("cpu") * host).sum().backward()
    assert (host.grad.device, there.grad.device) == ("cpu", there.device)
    assert_alike([host.grad, there.grad], [2 * X * X, X * X])


def test_data_stays_on_the_device(monkeypatch):
    w, x = nt.tensor(X, requires_grad=True, device=STRICT), nt.tensor(X.T, device=STRICT)
    for transfer in ("read", "write"):
        monkeypatch.setattr(Memory, transfer, None)
    np.mean(np.tanh(x @ w) ** 2).backward()
    with nt.no_grad():
        w -= 0.1 * w.grad
    nt.jit(nt.grad(lambda w: np.mean(np.tanh(x @ w) ** 2)))(w.detach())


def test_views_share_memory_and_versions():
    x = nt.tensor(X, device=STRICT)
    row = x.T[1]
    assert not LAUNCHED
    row[1:] = row[:-1]
    assert (x.version, x[:, 1].tolist()) == (1, X[[0, 0, 1], 1].tolist())


def test_a_write_that_a_gradient_needs_is_refused():
    x = nt.tensor(X, requires_grad=True, device=STRICT)
    y = np.exp(x)
    y[0] = 0
    with pytest.raises(nt.InplaceError):
        y.sum().backward()


def test_jit_writes_into_its_arguments():
    def step(x, count):
        x[1:] *= 2
        count += 1

    x, count = nt.tensor(X, device=STRICT), np.zeros(2)
    nt.jit(step)(x, count)
    assert_alike([x, count], [X * [[1], [2], [2]], np.ones(2)])


def loss(x):
    y = np.zeros_like(x)
    y[::2] = np.sin(x[1:]) * np.arange(4)
    y[0] *= y[2]
    return np.sum(y * y)


@nt.custom_vjp
def doubled_slope(x):
    return np.sin(x)


doubled_slope.defvjp(lambda x: (np.sin(x), x), lambda x, g: (2 * g * np.cos(x),))

TRANSFORMS = {
    "jvp": lambda x: nt.jvp(loss, (x,), (X,)),
    "vjp": lambda x: nt.vjp(np.sin, x)[1](X),
    "hvp": lambda x: nt.hvp(loss)(x, x),
    "hessian": lambda x: nt.hessian(lambda v: np.sum(np.sin(v) * v[0]))(x[0]),
    "jacobian": lambda x: nt.jacobian(np.sin)(x[0]),
    "vmap": nt.vmap(nt.grad(lambda row: np.sum(np.sin(row)))),
    "checkpoint": nt.grad(nt.checkpoint(loss)),
    "scan": nt.grad(lambda x: nt.scan(lambda c, row: (np.sin(c * row), None), np.ones(4), x, checkpoint=True)[0].sum()),
    "a float": lambda x: nt.grad(lambda x, a: np.sum((a * np.ones(4)) * x), (0, 1))(x, 2.0),
    "zero": nt.grad(lambda x: np.sum(x > 1) * 1.0),
    "custom_vjp": nt.value_and_grad(lambda x: np.sum(doubled_slope(x) * x)),
    "complex": nt.grad(lambda x: np.sum(np.abs(np.fft.rfft(x) * (1 + 2j)))),
}


@pytest.mark.not_compiled
@through_the_host
@modes
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name, mode):
    check(mode(TRANSFORMS[name]), X, reference=TRANSFORMS[name])


def test_an_untracked_host_tensor_follows_inside_a_transform():
    def f(x):
        total = nt.tensor(np.ones(4))
        total[1:] += x[0, 1:]
        return np.sum(total**2)

    check(nt.grad(f), X)


def test_anomalies_are_found():
    with nt.detect_anomaly(), pytest.raises(nt.AnomalyError, match="log gave a NaN"):
        np.log(nt.tensor(-X, device=STRICT))


@modes
def test_an_op_without_a_kernel_warns_once(mode):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for data in (-X, -X[1:]):
            check(mode(lambda x: np.sort(2 * x) + 1), data)
    assert [str(warning.message).split(",")[0] for warning in caught] == ["sort has no CUDA kernel"]


@pytest.mark.parametrize("other", ["cpu", pytest.param("cuda:0", marks=simulated_only)])
@pytest.mark.parametrize(
    "f",
    [
        np.add,
        lambda a, b: a @ (2 * b.T.astype(np.float32)),
        lambda a, b: b.__setitem__(0, a[0]),
        nt.jit(np.add),
        nt.grad(lambda a, b: np.sum(a * b), (0, 1)),
    ],
)
def test_two_devices_do_not_mix(f, other):
    with pytest.raises(nt.DeviceError, match=r"(?s)a Tensor on cuda:\d met one on .*\.to\("):
        f(nt.tensor(X, device=STRICT), nt.tensor(X, device=other))


def test_a_compiled_function_stays_on_its_device(uncompiled):
    x = nt.tensor(X, device=STRICT)
    assert nt.jit(lambda y: y.to(y.device) + nt.tensor(X, device=y.device))(x).device == x.device
    assert not uncompiled
    with pytest.raises(nt.UnsupportedError, match="a move to cpu inside"):
        nt.trace(lambda y: y.to("cpu"), x)
    moved = nt.jit(lambda y: y.to("cpu"))(x)
    assert (moved.device, moved.tolist()) == ("cpu", X.tolist())
    assert "a move to cpu inside jit" in uncompiled[0]


@pytest.mark.not_compiled
def test_many_arrays_fit_the_parameters_of_kernels():
    check(nt.jit(lambda *xs: [x + 1 for x in xs]), *np.ones((400, 2)))
    assert max(sum(56 if is_array else 8 for _, is_array in k.parameters) for k, _, _ in LAUNCHED) < 32_764


def test_a_device_that_is_not_there():
    with pytest.raises(nt.DeviceError, match=r"(?s)no device cuda:99.*nvidia-smi"):
        nt.tensor(X, device="cuda:99")


def test_memory_is_used_again_and_running_out_is_reported():
    card = devices.opened("cuda:0").card
    address = card.allocate(100_000).address
    assert card.allocate(99_000).address == address
    with pytest.raises(nt.DeviceError, match=r"(?s)cuda:0 is out of memory.*smaller batches"):
        np.broadcast_to(nt.tensor(1.0, device="cuda"), (2**55,)) + 1
    assert (nt.tensor(X, device="cuda") + 1).sum().item() == pytest.approx(X.sum() + 12)


class Foreign:
    """Another library's array, which here borrows a Tensor's memory."""

    def __init__(self, tensor):
        self.owner, self.__cuda_array_interface__ = tensor, tensor.__cuda_array_interface__


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-1, 1::2], np.s_[:0]])
def test_the_cuda_array_interface_shares_memory_both_ways(key):
    x = nt.tensor(X, device="cuda")
    foreign = Foreign(x[key])
    x *= 2
    for f in (nt.tensor, nt.jit(lambda y: +y), nt.grad(lambda y: np.sum(y * y) / 2), lambda y: 2 * x[key] - y):
        result = f(foreign)
        assert result.device == "cuda:0"
        assert_alike(result, 2 * X[key])


@simulated_only
def test_a_foreign_array_may_be_the_first_on_a_device():
    foreign = Foreign(nt.tensor(X, device="cuda"))
    opened = dict(devices.OPENED)
    devices.OPENED.clear()
    try:
        gradient = nt.grad(lambda w, x: np.sum(w * x))(X, foreign)
    finally:
        devices.OPENED.update(opened)
    assert gradient.device == "cuda:0"


def test_shared_memory_is_waited_for_and_never_used_again(monkeypatch):
    card, waits = devices.opened("cuda:0").card, []
    x = nt.tensor(X, device="cuda")
    monkeypatch.setattr(card, "synchronize", lambda: waits.append(len(LAUNCHED)))
    y = x + 1
    assert waits == []
    foreign = Foreign(y)
    nt.tensor(foreign)
    assert waits == [1, 2]
    idle = sum(map(len, card._idle.values()))
    del y, foreign
    assert sum(map(len, card._idle.values())) == idle


def test_sharing_cannot_cut_a_gradient():
    with pytest.raises(nt.TraceEscapeError):
        Foreign(nt.tensor(X, requires_grad=True, device="cuda"))


def test_dlpack_to_the_host():
    (x,) = on("cuda", X)
    assert x.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), X)
    with pytest.raises(BufferError, match="another device"):
        x.__dlpack__(dl_device=(2, 1))


if not IS_SIMULATED:

    def test_pytorch_shares_memory_on_any_stream():
        torch = pytest.importorskip("torch")
        with torch.cuda.stream(torch.cuda.Stream()):
            theirs = torch.ones(2**26, device="cuda").cumsum(0).sign()
            ours = nt.jit(lambda x: 2 * x)(theirs)
            back = torch.from_dlpack(ours)
            assert back.data_ptr() == ours.__cuda_array_interface__["data"][0]
            assert back.min().item() == back.max().item() == 2

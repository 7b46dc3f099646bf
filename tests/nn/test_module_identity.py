"""A transform copies a module. Its stored callables follow the copy, and what is assigned on the copy comes back."""

import contextlib
import dataclasses
import functools
import gc
import pickle
import weakref

import numpy as np
import pytest

import numtape as nt
from numtape import nn

X = np.array([0.1, -0.2, 0.3])
MODES = pytest.mark.parametrize("mode", [lambda f: f, nt.jit], ids=["eager", "jit"])


class Net(nn.Module):
    def __init__(self, link):
        self.layer, self.gain = nn.Linear(3, 3).initialize(0), 2.0
        self.block = link(self)

    def method(self, x):
        return np.tanh(self.layer(x))

    def forward(self, x):
        return np.sum(self.block(x) * self.layer(x))


def loss(model, x):
    return model(x)


def decorated(f):
    @functools.wraps(f)
    def wrapper(x):
        return 2 * f(x)

    return wrapper


def recursive(net):
    def apply(x, depth=2):
        return apply(net.layer(x), depth - 1) if depth else x

    return apply


def with_a_rule(net):
    square = nt.custom_jvp(lambda x: net.gain * x**2)
    square.defjvps(lambda tangent, _, x: 2 * net.gain * x * tangent)
    return lambda x: square(net.layer(x))


@dataclasses.dataclass
class Record:
    function: object

    def __call__(self, x):
        return self.function(x)


LINKS = {
    "method": lambda net: net.method,
    "layer's method": lambda net: net.layer.forward,
    "lambda": lambda net: lambda x: np.tanh(net.layer(x)),
    "default": lambda net: lambda x, layer=net.layer: layer(x),
    "keyword default": lambda net: lambda x, *, weight=net.layer.weight: weight @ x,
    "closed over a list": lambda net: (lambda layers: lambda x: layers[0]["a"](x))([{"a": net.layer}]),
    "view": lambda net: functools.partial(np.matmul, net.layer.weight.T),
    "partial": lambda net: functools.partial(Net.method, net),
    "partial by keyword": lambda net: functools.partial(lambda x, layer: layer(x), layer=net.layer),
    "parameter's method": lambda net: net.layer.weight.dot,
    "decorated": lambda net: decorated(net.method),
    "recursive": recursive,
    "dataclass": lambda net: Record(net.method),
    "sequential": lambda net: nn.Sequential(net.method, np.sin, lambda x: net.layer(x)),
    "checkpoint": lambda net: nt.checkpoint(net.method),
    "checkpoint of a layer": lambda net: nt.checkpoint(net.layer),
    "vmap": lambda net: functools.partial(lambda f, x: f(np.stack([x, -x]))[0], nt.vmap(net.layer)),
    "jit": lambda net: nt.jit(net.method),
    "grad": lambda net: nt.grad(lambda x: np.sum(net.method(x))),
    "custom rule": with_a_rule,
}


def differences(model, x=X):
    weight, found = model.layer.weight, np.zeros((3, 3))
    with nt.no_grad():
        for index in np.ndindex(3, 3):
            for step in (1e-6, -1e-6):
                before = weight[index].item()
                weight[index] = before + step
                found[index] += float(model(x)) / (2 * step)
                weight[index] = before
    return found


def assert_gradient(gradient, model):
    np.testing.assert_allclose(np.asarray(gradient.layer.weight), differences(model), atol=1e-8)


@MODES
@pytest.mark.parametrize("link", LINKS)
def test_a_stored_callable_has_its_share_of_the_gradient(link, mode):
    net = Net(LINKS[link])
    block, gradient = net.block, mode(nt.grad(loss))
    for _ in range(2):
        assert_gradient(gradient(net, X), net)
        with nt.no_grad():
            net.layer.weight[0] += 0.25
    assert net.block is block


def test_callables_in_containers_follow_and_jit_sees_them_change():
    class Listed(Net):
        def forward(self, x):
            for f in self.block["steps"]:
                x = f(x)
            return np.sum(x)

    net = Listed(lambda net: {"steps": [net.method]})
    for gradient in (nt.grad(loss), nt.jit(nt.grad(loss)), nt.jit(lambda _, x: nt.grad(loss)(net, x))):
        for _ in range(2):
            assert_gradient(gradient(net, X), net)
            net.block["steps"].append(net.layer.forward)


def test_a_part_that_reaches_itself_through_its_owner():
    part = Net(lambda net: None)
    owner = nn.Sequential(part.layer)
    part.block = lambda x: owner(x)
    assert_gradient(nt.grad(loss)(part, X), part)


def test_second_derivatives_and_other_transforms():
    linked, net = Net(LINKS["lambda"]), Net(LINKS["lambda"])
    net.block = nn.Sequential(net.layer, np.tanh)

    def norm(model):
        return sum(np.sum(p**2) for p in nt.grad(loss)(model, X).parameters())

    np.testing.assert_allclose(nt.grad(norm)(linked).parameters()[1], nt.grad(norm)(net).parameters()[1])
    frozen, before = nt.stop_gradient(linked), linked(X).item()
    linked.initialize(1)
    assert frozen(X).item() == before
    assert nt.fori_loop(0, 3, lambda _, model: model, frozen)(X).item() == before


def test_jit_traces_once_and_a_returned_module_still_trains(traces):
    net = Net(LINKS["lambda"])
    optimizer = nt.optim.SGD(net.parameters(), 0.1)
    update = nt.jit(optimizer.step)

    @nt.jit
    def step(model):
        optimizer.step(nt.grad(loss)(model, X))
        return model

    for _ in range(3):
        net = step(net)
        update(nt.grad(loss)(net, X))
    assert (traces.count(step.__wrapped__), traces.count(update.__wrapped__)) == (1, 1)
    assert_gradient(nt.grad(loss)(net, X), net)


@pytest.mark.parametrize("link", ["method", "lambda", "sequential", "partial", "checkpoint", "jit", "dataclass"])
def test_a_copy_is_freed_without_the_collector(link):
    net, copies = Net(LINKS[link]), []

    def remembering(model):
        copies.append(weakref.ref(model))
        return model(X)

    nt.grad(remembering)(net)  # to rewrite a function the first time does leave cycles
    gc.disable()
    try:
        nt.grad(remembering)(net)
        assert copies[1]() is None
    finally:
        gc.enable()


def test_a_module_that_is_returned_points_into_itself():
    net = Net(LINKS["lambda"])
    (value, returned), _ = nt.value_and_grad(lambda model: (model(X), model), has_aux=True)(net)
    net.initialize(1)
    assert returned(X).item() == value.item()


def test_a_copy_pickles():
    frozen = nt.stop_gradient(Net(LINKS["method"]))
    assert pickle.loads(pickle.dumps(frozen))(X).item() == frozen(X).item()


class Helper:
    def __init__(self, layer):
        self.layer = layer

    def __call__(self, x):
        return self.layer(x)


def by_a_global(net):
    variables = {"net": net}
    return eval("lambda x: net.layer(x)", variables)


HIDDEN = {
    "object": lambda net: Helper(net.layer),
    "object's method": lambda net: Helper(net.layer).__call__,
    "global": by_a_global,
    "weak reference": lambda net: (lambda ref: lambda x: ref().layer(x))(weakref.ref(net)),
    "weak proxy": lambda net: (lambda proxy: lambda x: proxy.layer(x))(weakref.proxy(net)),
}


@MODES
@pytest.mark.parametrize("setting", [contextlib.nullcontext, nt.no_grad])
@pytest.mark.parametrize("link", HIDDEN)
def test_another_way_to_the_parameters_is_refused(link, setting, mode):
    net = Net(HIDDEN[link])
    with setting(), pytest.raises(nt.UnsupportedError, match=r"its own parameters through block\.\n  at .*identity.py"):
        mode(nt.grad(loss))(net, X)
    net(X).backward()
    assert np.allclose(net.layer.weight.grad.numpy(), differences(net))


def test_a_way_into_another_differentiated_module_is_refused():
    first = Net(LINKS["method"])
    second = Net(lambda _: first.method)
    with pytest.raises(nt.UnsupportedError, match="through block"):
        nt.grad(lambda pair: pair[1](X))((first, second))


@MODES
@pytest.mark.parametrize("setting", [contextlib.nullcontext, nt.no_grad])
def test_a_way_that_carries_no_gradient_is_allowed(setting, mode):
    net = Net(lambda net: (lambda helper: lambda x: nt.stop_gradient(helper(x)))(Helper(net.layer)))
    net.optimizer, scale = nt.optim.SGD(net.layer.parameters(), 0.1), nn.Parameter(1.0)
    with setting():
        gradient = mode(nt.grad(lambda model: model(X) * scale))(net)
    np.testing.assert_allclose(gradient.layer.weight.detach().numpy(), np.outer(net.block(X).numpy(), X))


def test_what_is_not_differentiated_may_be_reached_in_any_way():
    net = Net(HIDDEN["object"])
    expected = 2 * net.layer(X) @ net.layer.weight
    np.testing.assert_allclose(nt.grad(loss, 1)(net, X).detach().numpy(), expected.detach().numpy())


class Counting(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Linear(3, 1).initialize(0), nn.Linear(3, 1).initialize(1)
        self.calls, self.stale, self.active = 0, "old", None
        self.table, self.listed = {"layer": self.first}, [self.first]
        self.count = lambda: setattr(self.first, "calls", self.calls)

    def forward(self, x):
        self.calls += 1
        self.count()
        vars(self).pop("stale", None)
        self.last, self.table["calls"] = self.first(x), self.calls
        return np.sum(self.last)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: nt.grad(loss)(model, X),
        lambda model: nt.value_and_grad(loss, 1)(model, X),
        lambda model: nt.vjp(lambda both: both["model"](X), {"model": model}),
        lambda model: nt.grad(lambda m: np.sum(nt.grad(loss)(m, X).first.bias * m.first.bias))(model),
    ],
    ids=["grad", "not differentiated", "in a dict", "nested"],
)
def test_assignments_reach_the_callers_module(call):
    model = Counting()
    for _ in range(3):
        call(model)

    assert (model.calls, model.first.calls, model.table["calls"], hasattr(model, "stale")) == (3, 3, 3, False)
    assert model.last.item() == model.first(X).item()
    assert all(type(parameter) is nn.Parameter for parameter in model.parameters())


def test_assignments_reach_a_module_that_jit_reads_from_outside():
    model = Counting()
    gradient = nt.jit(lambda x: nt.grad(loss)(model, x).first.bias)
    for number in range(1, 4):
        assert gradient(number * X).tolist() == [1]
        assert (model.calls, model.first.calls, model.table["calls"]) == (number, number, number)
        assert model.last.item() == pytest.approx(model.first(number * X).item())


def test_what_is_assigned_points_at_the_original():
    def rewire(model):
        model.active, model.weight, model.method = model.second, model.first.weight, model.second.forward
        model.listed.append(model.second)
        model.register_buffer("seen", np.ones(2))
        raise KeyError

    model = Counting()
    with pytest.raises(KeyError):
        nt.grad(rewire)(model)

    assert model.active is model.listed[1] is model.method.__self__ is model.second
    assert model.weight is model.first.weight
    assert [name for name, _ in model.named_buffers()] == ["seen"]


def test_a_change_that_cannot_be_repeated_is_refused():
    def scaling(model):
        model.first.weight = 2 * model.first.weight
        return model(X)

    model = Counting()
    with pytest.raises(nt.UnsupportedError, match=r"stop Linear\.weight from being a parameter"):
        nt.grad(scaling)(model)
    assert model.calls == 0
    with pytest.raises(nt.UnsupportedError, match="both through an argument and by another name"):
        nt.grad(lambda a, b: a(X) + b(X))(model, model)

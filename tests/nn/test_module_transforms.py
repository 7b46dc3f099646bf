"""Modules under the transforms: gradients, buffers that persist, and compiled steps that are never stale."""

import gc
import weakref

import numpy as np
import pytest

import numtape as nt
from numtape import nn, optim
from numtape.invocation import specializations
from numtape.optim import rules
from tests.support.models import assert_close, batch, bits, eager_step, loss, network, whole_step


@pytest.fixture
def calls(monkeypatch):
    """How many traces `jit` has made, and how many native calls."""
    counts = {"traces": 0, "native": 0}

    def counted(method, key):
        def call(*args):
            counts[key] += 1
            return method(*args)

        return call

    monkeypatch.setattr(rules, "_update", rules._update.__wrapped__)  # or an eager twin's updates would count
    monkeypatch.setattr(
        specializations.CompiledCall, "__init__", counted(specializations.CompiledCall.__init__, "traces")
    )
    monkeypatch.setattr(specializations.CompiledCall, "run", counted(specializations.CompiledCall.run, "native"))
    return counts


def sgd(model):
    return optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def adam(model):
    return optim.Adam(model.parameters(), lr=0.1, eps=1e-2)


def as_arguments(model, optimizer):
    step = nt.jit(whole_step)
    return lambda x, y: step(model, optimizer, x, y)


def closed_over(model, optimizer):
    return nt.jit(lambda x, y: whole_step(model, optimizer, x, y))


def half_and_half(model, optimizer):
    step = nt.jit(lambda model, x, y: whole_step(model, optimizer, x, y))
    return lambda x, y: step(model, x, y)


def handed_on(model, optimizer):
    step = nt.jit(lambda model, optimizer, x, y: (model, optimizer, whole_step(model, optimizer, x, y)))

    def call(x, y):
        nonlocal model, optimizer
        model, optimizer, value = step(model, optimizer, x, y)
        return value

    return call


def with_backward(model, optimizer):
    @nt.jit
    def step(x, y):
        value = loss(model, x, y)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value

    return step


WAYS = [as_arguments, closed_over, half_and_half, handed_on, with_backward]


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_a_gradient_has_the_structure_of_the_module(wrap):
    model, twin = network(), network()
    value, gradients = wrap(nt.value_and_grad(loss))(model, *batch())
    expected = loss(twin, *batch())
    expected.backward()

    assert type(gradients) is nn.Sequential
    assert float(value) == pytest.approx(expected.item(), rel=1e-13)
    assert gradients[1].running_mean is None
    assert list(gradients.state_dict()) == [name for name, _ in model.named_parameters()]
    for found, parameter in zip(gradients.parameters(), twin.parameters(), strict=True):
        np.testing.assert_allclose(found, parameter.grad, atol=1e-14)
    assert all(parameter.grad is None for parameter in model.parameters())
    assert_close(model, twin)


@pytest.mark.parametrize(("way", "make"), [(as_arguments, sgd), *((way, adam) for way in WAYS)])
def test_a_whole_step_is_one_compiled_call(way, make, calls):
    model, twin = network(), network()
    optimizer, other = make(model), make(twin)
    step = way(model, optimizer)
    for seed in range(4):
        optimizer.lr = other.lr = 0.1 / (1 + seed)
        assert float(step(*batch(seed))) == pytest.approx(eager_step(twin, other, *batch(seed)), rel=1e-11)

    assert calls == {"traces": 1, "native": 4}
    assert model[1].num_batches_tracked == 4
    assert_close(model, twin)
    assert_close(optimizer, other)


def test_the_gradient_and_the_update_compile_apart(calls):
    model, twin = network(), network()
    optimizer, other = sgd(model), sgd(twin)
    gradient, update = nt.jit(nt.grad(loss)), nt.jit(optimizer.step)
    for seed in range(3):
        update(gradient(model, *batch(seed)))
        eager_step(twin, other, *batch(seed))

    assert calls == {"traces": 2, "native": 6}
    assert_close(model, twin)


def test_a_loop_of_steps_is_one_call(calls):
    def epoch(model, optimizer, xs, ys):
        for i in range(len(xs)):
            whole_step(model, optimizer, xs[i], ys[i])
        return model(xs[0]).detach()

    xs, ys = map(np.stack, zip(*map(batch, range(20)), strict=True))
    model, twin = network(), network()
    np.testing.assert_allclose(nt.jit(epoch)(model, sgd(model), xs, ys), epoch(twin, sgd(twin), xs, ys), rtol=1e-10)
    assert calls == {"traces": 1, "native": 1}
    assert_close(model, twin)
    assert len(nt.trace(epoch, model, sgd(model), xs, ys).loops()) == 1


CHANGES = {
    "eval": lambda model, optimizer: model.eval(),
    "momentum": lambda model, optimizer: setattr(optimizer, "momentum", 0.5),
    "a layer's setting": lambda model, optimizer: setattr(model[1], "eps", 0.5),
    "a new parameter": lambda model, optimizer: setattr(model[3], "bias", nn.Parameter([3.0, -3.0])),
    "a new buffer": lambda model, optimizer: model[1].register_buffer("running_mean", np.full(4, 7.0)),
    "a new layer": lambda model, optimizer: setattr(model, "layers", (*model.layers[:2], np.sin, model[3])),
    "a loaded state": lambda model, optimizer: model.load_state_dict(network(5).state_dict()),
}


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_compiled_step_sees_every_change(way):
    model, twin = network(), network()
    optimizer, other = sgd(model), sgd(twin)
    step = way(model, optimizer)
    for name, change in {"nothing": lambda *_: None, **CHANGES, "train": lambda model, _: model.train()}.items():
        change(model, optimizer)
        change(twin, other)
        assert float(step(*batch())) == pytest.approx(eager_step(twin, other, *batch()), rel=1e-10), name
        assert_close(model, twin)


class Scaled(nn.Module):
    def __init__(self):
        self.weights = [nn.Parameter(np.ones(2))]
        self.mask, self.factors, self.scale = np.ones(2), [1.0], 1.0

    def forward(self, x):
        return np.sum(np.array([w * x for w in self.weights]) * self.mask) * self.factors[0] * self.scale


@pytest.mark.parametrize("is_argument", [True, False])
def test_jit_sees_changes_to_what_is_not_state(is_argument):
    model, x, gradient = Scaled(), np.ones(2), nt.grad(lambda model, x: model(x))
    passed, closed = nt.jit(gradient), nt.jit(lambda x: gradient(model, x))

    def found():
        return np.array((passed(model, x) if is_argument else closed(x)).weights).tolist()

    assert found() == [[1, 1]]
    model.mask[0] = 2
    assert found() == [[2, 1]]
    model.factors[0] = 3.0
    assert found() == [[6, 3]]
    model.scale = 2.0
    assert found() == [[12, 6]]
    model.weights.append(nn.Parameter(np.ones(2)))
    assert found() == [[12, 6], [12, 6]]


class Counter(nn.Module):
    def __init__(self):
        self.weight = nn.Parameter([2.0, 3.0])
        self.register_buffer("calls", 0)
        self.register_buffer("mean", np.zeros(2))

    def forward(self, x):
        y = np.sin(self.weight * x)
        self.calls += 1
        self.mean = 0.5 * self.mean + 0.5 * y.detach()
        return np.sum(y)


def apply(model, x):
    return model(x)


TRANSFORMED = {
    "grad": nt.grad(apply),
    "grad by x": nt.grad(apply, 1),
    "jit": nt.jit(apply),
    "jit without grad": nt.no_grad()(nt.jit(apply)),
    "jit of grad": nt.jit(nt.grad(apply)),
    "grad of jit": nt.grad(nt.jit(apply)),
    "closed over": lambda model, x: nt.grad(lambda x: model(x))(x),
    "vjp": lambda model, x: [nt.vjp(apply, model, x)[1](1.0)],
    "jvp": lambda model, x: nt.jvp(lambda x: model(x), (x,), (x,)),
    "hessian": nt.hessian(apply, 1),
    "checkpoint": lambda model, x: nt.checkpoint(apply)(model, x).backward(),
    "grad of checkpoint": nt.grad(nt.checkpoint(apply)),
    "jit of grad of checkpoint": nt.jit(nt.grad(nt.checkpoint(apply))),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_buffers_take_their_writes_once_per_call(name):
    model, x = Counter(), np.array([0.1, 0.2])
    for _ in range(2):
        TRANSFORMED[name](model, x)

    assert model.calls == 2
    np.testing.assert_allclose(model.mean, 0.75 * np.sin([0.2, 0.6]), rtol=1e-14)
    assert model.weight.tolist() == [2, 3]


def scanned(model, xs):
    return nt.scan(lambda total, x: (total + model(x), None), 0.0, xs)[0]


@pytest.mark.parametrize(
    "run", [nt.vmap(apply, (None, 0)), lambda model, xs: nt.trace(scanned, model, xs)], ids=["vmap", "scan"]
)
def test_a_write_that_cannot_persist_is_refused(run):
    model = Counter()
    with pytest.raises(nt.UnsupportedError, match=r"(?s)a write inside .* model\.eval\(\)"):
        run(model, np.ones((3, 2)))
    assert model.calls == 0


def test_jit_leaves_a_write_inside_scan_to_python(uncompiled):
    model, twin, xs = Counter(), Counter(), np.ones((3, 2))
    assert nt.jit(scanned)(model, xs).item() == scanned(twin, xs).item()
    assert (model.calls, model.mean.tolist()) == (3, twin.mean.tolist())
    assert "a write inside scan" in uncompiled[0]


def test_a_buffer_keeps_no_tape_alive():
    class Careless(Counter):
        def forward(self, x):
            self.mean = self.mean + self.weight * x
            seen.append(weakref.ref(self.mean._storage.node.scopes[0]))
            return np.sum(self.mean)

    model, seen = Careless(), []
    for _ in range(2):
        assert nt.grad(apply)(model, np.ones(2)).weight.tolist() == [1, 1]
    gc.collect()
    assert model.mean.tolist() == [4, 6]
    assert seen[0]() is None


def test_jit_keeps_a_gradient_that_backward_may_want(calls):
    model, twin, compiled = network(), network(), nt.jit(loss)
    with nt.no_grad():
        compiled(model, *batch())
    compiled(model, *batch()).backward()
    loss(twin, *batch()).backward()

    assert calls == {"traces": 1, "native": 1}
    np.testing.assert_allclose(model[0].weight.grad, twin[0].weight.grad, rtol=1e-12)
    assert not nt.jit(nt.no_grad()(loss))(model, *batch()).requires_grad
    assert calls["native"] == 2


def test_a_gradient_by_the_input_has_a_history_in_the_parameters():
    model, x = Counter(), np.array([0.1, 0.2])
    np.sum(nt.jit(nt.grad(apply, 1))(model, x)).backward()
    angle = np.array([0.2, 0.6])
    np.testing.assert_allclose(model.weight.grad, np.cos(angle) - angle * np.sin(angle))


def test_the_list_of_parameters_is_an_argument_like_any_list():
    gradients = nt.jit(nt.grad(lambda parameters: np.sum(parameters[0] ** 2)))(Counter().parameters())
    assert [x.tolist() for x in gradients] == [[4, 6]]


def accumulating(w, v, x):
    w.grad = v.grad = None
    shared = np.sin(w * x)
    shared.backward(x, retain_graph=True)
    np.sum(shared * v).backward()
    v.grad *= 0.5


def cut_in_places(w, v, x):
    w.grad = v.grad = None
    with nt.no_grad():
        constant = w * v
    np.sum(constant * w[::-1] + v.detach() * x).backward()


def through_loops(w, v, x):
    for _ in range(2):
        w.grad, v.grad = None, x
        y = np.zeros_like(w)
        for i in range(30):
            y[i % 2] += np.cos(y[1] * w[0] + x[0] * w[1])
        y.sum().backward()
        with nt.no_grad():
            w -= 0.01 * w.grad


def beside_a_leaf_of_its_own(w, v, x):
    w.grad, own = None, nt.tensor(x, requires_grad=True)
    np.sum(own**2 * w).backward()
    v.grad = own.grad


@pytest.mark.parametrize("f", [accumulating, cut_in_places, through_loops, beside_a_leaf_of_its_own])
def test_backward_inside_jit_does_what_it_does_outside(f, calls):
    def outcome(f):
        w, v = nn.Parameter([0.5, 1.0]), nn.Parameter([2.0, -1.0])
        for x in ([1.0, 2.0], [0.3, -0.2]):
            f(w, v, np.array(x))
        return [np.full(2, np.nan) if x is None else x.numpy() for x in (w, w.grad, v.grad)]

    np.testing.assert_allclose(outcome(nt.jit(f)), outcome(f), rtol=1e-11)
    assert calls == {"traces": 1, "native": 2}


def test_backward_inside_jit_computes_the_forward_pass_once():
    graph = nt.trace(lambda model, x: model(x).backward(), Counter(), np.ones(2))
    assert (graph.count("sin"), graph.count("cos")) == (1, 1)


def test_only_a_call_that_adds_to_an_older_gradient_is_left_to_python(uncompiled):
    w, x = nn.Parameter([1.0, 2.0]), np.full(2, 3.0)
    add = nt.jit(lambda x: np.sum(w * x).backward())
    add(x)
    add(x)
    assert w.grad.tolist() == [6, 6]
    assert "Call zero_grad" in uncompiled.pop()
    w.grad = None
    add(x)
    assert (w.grad.tolist(), uncompiled) == ([3, 3], [])


def test_backward_inside_jit_never_loses_a_gradient(uncompiled):
    w, x = nn.Parameter([1.0, 2.0]), np.ones(2)
    outside, add = nt.tensor([3.0, 3.0]), nt.jit(lambda x: np.sum(w * x * outside).backward())
    add(x)
    assert (w.grad.tolist(), uncompiled) == ([3, 3], [])
    w.grad = None
    outside[...] = w
    add(x)
    assert (w.grad.tolist(), uncompiled) == ([2, 4], [])

    def too_early(x):
        y = np.sum(w**2 * x)
        w.detach()[...] = 0
        y.backward()

    def hidden(x):
        nt.fori_loop(0, 3, lambda _, y: y + nt.no_grad()(np.sin)(w), x).sum().backward()

    for f, text in ((too_early, "has been written since it was used"), (hidden, "no_grad in a loop")):
        outcomes = []
        for run in (f, nt.jit(f)):
            w.grad, w.detach()[...] = None, [1, 2]
            try:
                run(x)
            except (nt.Error, RuntimeError) as error:
                outcomes.append((type(error), w.tolist()))
            else:
                outcomes.append((None if w.grad is None else w.grad.tolist(), w.tolist()))
        assert outcomes[0] == outcomes[1]
        assert text in uncompiled.pop()


def test_tied_parameters_get_the_sum_of_their_gradients():
    class Tied(nn.Module):
        def __init__(self):
            self.first, self.second = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
            self.first.weight = self.second.weight = nn.Parameter([[3.0]])
            self.again = self.first

    def cube(model):
        return np.sum(model.again(model.second(model.first(np.ones(1))))) + sum(np.sum(p) for p in model.parameters())

    gradients = nt.jit(nt.grad(cube))(Tied())
    assert bits(gradients) == bits({"again.weight": np.array([[28.0]])})
    assert gradients.second.weight is gradients.first.weight


def test_gradients_for_each_sample():
    model, (x, y) = network().eval(), batch()
    with nt.no_grad():
        each = nt.vmap(nt.grad(lambda model, x, y: loss(model, x[None], y[None])), (None, 0, 0))(model, x, y)
    np.testing.assert_allclose(each[0].weight.mean(0), nt.grad(loss)(model, x, y)[0].weight, atol=1e-14)


def test_errors_name_the_users_line(uncompiled):
    models, (x, y) = [network(), network()], batch()
    for model, wrap in zip(models, (lambda f: f, nt.jit), strict=True):
        with pytest.raises(ValueError, match=r"(?s)Linear takes .* \(\.\.\., 3\), not \(6, 2\).*support.models\.py"):
            wrap(nt.grad(loss))(model, x[:, :2], y)
        with pytest.raises(ValueError, match="a label is not among the classes 0 to 1"):
            wrap(nt.grad(loss))(model, x, y - 1)
    assert bits(models[0]) == bits(models[1]), "a compiled call that fails leaves what Python would"


def test_jit_keeps_a_change_to_a_module_that_is_an_argument(uncompiled):
    model = network()
    nt.jit(lambda model, x: model.eval()(x))(model, batch()[0])
    assert not model.training
    assert "module that is an argument" in uncompiled[0]

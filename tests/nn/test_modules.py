"""A module's state: its names, its initial values, and what it refuses."""

import copy
import pickle
from collections import defaultdict, namedtuple

import numpy as np
import pytest

import numtape as nt
from numtape import nn
from tests.support.models import batch, bits, loss, network


class Bag(nn.Module):
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def test_names_are_sorted_whatever_the_order_of_construction():
    def build(order):
        model = Bag(heads={key: nn.Linear(2, 2, bias=False) for key in order})
        for key in order:
            model.register_buffer(key, ord(key))
        model.pair = namedtuple("Pair", "right left")(nn.Parameter(1.0), [None, nn.Parameter(2.0)])
        return model.initialize(0)

    assert list(build("ba").state_dict()) == ["a", "b", "heads.a.weight", "heads.b.weight", "pair.left.1", "pair.right"]
    assert list(bits(build("ab")).items()) == list(bits(build("ba")).items())
    assert [p.shape for p in build("ba").parameters()] == [(2, 2), (2, 2), (), ()]


def test_values_depend_on_the_seed_and_the_name_alone():
    small = Bag(b=nn.Linear(3, 3)).initialize(7)
    large = Bag(a=nn.Linear(3, 3), b=nn.Linear(3, 3), c=nn.Embedding(2, 2)).initialize(7)

    assert bits(small.b) == bits(large.b) != bits(large.a)
    assert bits(small) != bits(Bag(b=nn.Linear(3, 3)).initialize(8))
    assert small.b.bias[0] == 0.13523103672350845, "a seed must give the same model in every release"


def test_a_generator_is_drawn_from_in_the_order_of_the_names():
    model = Bag(b=nn.Embedding(1, 2), a=nn.Embedding(1, 2)).initialize(np.random.default_rng(1))
    assert np.array_equal(np.vstack(model.parameters()).detach(), np.random.default_rng(1).normal(size=(2, 2)))
    with pytest.raises(TypeError, match=r"takes an int or an np\.random\.Generator, not NoneType"):
        model.initialize(None)


@pytest.mark.parametrize("use", [lambda m: m(np.ones(2)), nn.Module.state_dict, nt.grad(lambda m: 0.0), nt.jit(id)])
def test_a_model_without_values_cannot_be_used(use):
    with pytest.raises(nt.Error, match=r"(?s)have no values yet: bias, weight.*initialize\(seed\)"):
        use(copy.deepcopy(nn.Linear(2, 2)))


@pytest.mark.parametrize(
    "item", [nn.Linear(1, 1), nn.Parameter(1.0), nt.tensor(1.0)], ids=["module", "parameter", "tensor"]
)
def test_a_set_is_refused_with_the_reason(item):
    reason = "order differs from one process to the next"
    with pytest.raises(TypeError, match=reason):
        Bag(parts={item})
    model = Bag(parts=[set()])
    model.parts[0].add(item)
    with pytest.raises(TypeError, match=reason):
        model.parameters()
    with pytest.raises(TypeError, match=reason):
        nt.optim.SGD({item})


def test_state_that_cannot_be_named_is_refused():
    with pytest.raises(TypeError, match="in a defaultdict"):
        Bag(parts=defaultdict(list, a=nn.Parameter(1.0)))
    with pytest.raises(TypeError, match="cannot be part of a name"):
        Bag(parts={object(): nn.Parameter(1.0)}).parameters()
    with pytest.raises(ValueError, match=r"two parameters or buffers have the name parts\.1"):
        Bag(parts={1: nn.Parameter(1.0), "1": nn.Parameter(1.0)}).parameters()


def test_assignment():
    model = network()
    layer, norm = model[0], model[1]
    with pytest.raises(TypeError, match="would stop being one"):
        layer.weight = layer.weight * 2
    with nt.no_grad():
        layer.weight *= 0
    buffer = norm.running_mean
    norm.running_mean = np.ones(4)
    assert norm.running_mean is buffer
    assert (buffer.sum(), np.abs(layer.weight).sum().item()) == (4, 0)
    for name, value in (("running_mean", np.ones(3)), ("num_batches_tracked", 0.5)):
        with pytest.raises(ValueError, match=f"the buffer {name} is"):
            setattr(norm, name, value)
    with pytest.raises(ValueError, match="has an attribute weight already"):
        norm.register_buffer("weight", 0)
    del norm.running_mean
    assert "running_mean" not in norm.state_dict()


def test_a_state_that_does_not_fit_changes_nothing():
    model = network()
    before, state = bits(model), network(1).state_dict()
    del state["0.bias"]
    state |= {"extra": np.ones(1), "3.bias": np.ones(3), "3.weight": np.ones((2, 4), np.float32)}
    with pytest.raises(nt.StateError) as caught:
        model.load_state_dict(state)

    assert str(caught.value).splitlines()[1:5] == [
        "  0.bias is missing",
        "  extra is not part of it",
        "  3.bias is float64 of shape (3,), but should be float64 of shape (2,)",
        "  3.weight is float32 of shape (2, 4), but should be float64 of shape (2, 4)",
    ]
    assert bits(model) == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_model_of_its_own(duplicate):
    model = network()
    model.tied = model[0].weight
    before, other = bits(model), duplicate(model)
    assert bits(other) == before
    assert other.tied is other[0].weight
    loss(other, *batch()).backward()
    nt.optim.SGD(other).step()

    assert bits(model) == before != bits(other)
    assert model[0].weight.grad is None
    assert bits(other.initialize(0)[0]) == bits(model[0])


def test_a_module_may_refer_to_its_parent():
    model = Bag(child=Bag(weight=nn.Parameter(2.0)))
    model.child.parent = model
    assert nt.grad(lambda m: m.child.parent.child.weight**2)(model).child.weight == 4

"""Train a small neural network on scikit-learn's handwritten digits.

The model and its loss are plain NumPy. One line turns them into a compiled gradient.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import numtape as nt

HIDDEN, EPOCHS, BATCHES, LEARNING_RATE = 64, 100, 20, 0.3


def logits(params, images):
    hidden = np.tanh(images @ params["w1"] + params["b1"])
    return hidden @ params["w2"] + params["b2"]


def loss(params, images, labels):
    """The mean cross-entropy."""
    z = logits(params, images)
    z = z - z.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(z).sum(axis=1)) - z[np.arange(len(labels)), labels])


loss_and_grad = nt.jit(nt.value_and_grad(loss))


def train(images, labels, rng):
    """Stochastic gradient descent. Returns the parameters, and the mean loss of each epoch."""
    params = {
        "w1": rng.normal(scale=64**-0.5, size=(64, HIDDEN)),
        "b1": np.zeros(HIDDEN),
        "w2": rng.normal(scale=HIDDEN**-0.5, size=(HIDDEN, 10)),
        "b2": np.zeros(10),
    }
    history = []
    for _ in (progress := trange(EPOCHS, desc="Training", unit="epoch")):
        losses = []
        for batch in np.array_split(rng.permutation(len(labels)), BATCHES):
            value, grads = loss_and_grad(params, images[batch], labels[batch])
            params = {name: params[name] - LEARNING_RATE * grads[name] for name in params}
            losses.append(value)
        history.append(np.mean(losses))
        progress.set_postfix(loss=f"{history[-1]:.4f}", refresh=False)
    return params, history


def plot(history, images, labels, predicted):
    """The learning curve, beside some held-out digits with the mistakes first."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subfigures(1, 2)
    left.suptitle("Training loss")
    curve = left.subplots(subplot_kw={"xlabel": "epoch", "ylabel": "cross-entropy"})
    curve.semilogy(range(1, len(history) + 1), history)

    correct = predicted == labels
    right.suptitle(f"Held-out predictions, mistakes first ({correct.mean():.1%} right)")
    for axes, i in zip(right.subplots(4, 6).flat, np.argsort(correct, kind="stable"), strict=False):
        axes.imshow(images[i].reshape(8, 8), cmap="Greys" if correct[i] else "Reds")
        axes.set_title(f"{predicted[i]}" if correct[i] else f"{predicted[i]}, not {labels[i]}", fontsize=10)
        axes.set_axis_off()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="digits.png", help="where to save the plot (default: %(default)s)")
    path = parser.parse_args().plot

    images, labels = load_digits(return_X_y=True)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images / 16, labels, test_size=0.25, stratify=labels, random_state=0
    )
    params, history = train(train_images, train_labels, np.random.default_rng(0))

    predicted = logits(params, test_images).argmax(axis=1)
    correct = predicted == test_labels
    print(f"Held-out accuracy: {correct.mean():.1%} ({correct.sum()} of {correct.size} digits)")
    plot(history, test_images, test_labels, predicted).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()

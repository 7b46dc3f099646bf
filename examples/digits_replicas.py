"""Train a small convolutional network on the digits, on one MPI rank or on several.

    python examples/digits_replicas.py
    mpiexec -n 2 python examples/digits_replicas.py

Both print the same checksum: each batch is cut into four shards, whose gradients are added in a fixed order.
"""

import hashlib

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import numtape as nt
from numtape import nn

EPOCHS, BATCH, SHARDS = 8, 64, 4


class Network(nn.Module):
    def __init__(self):
        self.first = nn.Conv2d(1, 8, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm(8)
        self.second = nn.Conv2d(8, 16, 3, stride=2, padding=1)
        self.head = nn.Linear(16 * 4 * 4, 10)

    def forward(self, images):
        x = np.maximum(self.norm(self.first(images)), 0)
        x = np.maximum(self.second(x), 0)
        return self.head(x.reshape(len(x), -1))


def loss(model, images, labels):
    return nn.cross_entropy(model(images), labels)


def checksum(model):
    return hashlib.sha256(b"".join(value.tobytes() for value in model.state_dict().values())).hexdigest()[:16]


def main():
    images, labels = load_digits(return_X_y=True)
    images, test_images, labels, test_labels = train_test_split(
        images.reshape(-1, 1, 8, 8) / 16, labels, test_size=0.25, stratify=labels, random_state=0
    )
    model = Network().initialize(seed=0)
    replicas = nt.distributed.DataParallel(model, shards=SHARDS)
    optimizer = nt.optim.Adam(model.parameters(), lr=0.01)
    loss_and_grad, update = nt.jit(nt.value_and_grad(loss)), nt.jit(optimizer.step)

    rng = np.random.default_rng(0)  # every rank draws the same batches
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in rng.permutation(len(labels))[: len(labels) // BATCH * BATCH].reshape(-1, BATCH):
            value, gradients = replicas.average(loss_and_grad, images[batch], labels[batch])
            update(gradients)
            losses.append(float(value))
        optimizer.lr *= 0.8
        if replicas.rank == 0:
            print(f"Epoch {epoch}: loss {np.mean(losses):.4f}", flush=True)

    replicas.verify()
    if replicas.rank == 0:
        with nt.no_grad():
            predicted = model.eval()(test_images).numpy().argmax(axis=1)
        print(f"Held-out accuracy: {np.mean(predicted == test_labels):.1%}")
        print(f"Checksum of the model: {checksum(model)}")


if __name__ == "__main__":
    main()

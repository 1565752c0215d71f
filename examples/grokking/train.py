"""Teach a small network addition modulo a prime from a part of the table, and test it on the rest.

The network has one hidden layer with a square for its activation (Gromov 2023), and is trained on
the whole training set at once with AdamW. It memorises first, and may generalize much later.
"""

import argparse
import json

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--modulus", type=int, default=23)
parser.add_argument("--fraction", type=float, default=0.6, help="of all sums, to train on")
parser.add_argument("--width", type=int, default=128)
parser.add_argument("--weight_decay", type=float, default=0.1)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

rng, modulus = np.random.default_rng(args.seed), args.modulus
first, second = np.divmod(rng.permutation(modulus**2), modulus)
one_hot = np.eye(modulus, dtype=np.float32)
inputs, targets = np.hstack([one_hot[first], one_hot[second]]), one_hot[(first + second) % modulus]
cut = round(args.fraction * modulus**2)
splits = {"train": (inputs[:cut], targets[:cut]), "val": (inputs[cut:], targets[cut:])}

shapes = (2 * modulus, args.width), (args.width, modulus)
weights = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
means, squares = ([np.zeros_like(matrix) for matrix in weights] for _ in range(2))


def gradients(x, y):
    hidden = x @ weights[0]
    error = 2 * (hidden**2 @ weights[1] - y) / len(x)
    return x.T @ (2 * hidden * (error @ weights[1].T)), (hidden**2).T @ error


def report(step):
    metrics = {"step": step}
    for name, (x, y) in splits.items():
        outputs = (x @ weights[0]) ** 2 @ weights[1]
        metrics[f"{name}/loss"] = float(((outputs - y) ** 2).sum(1).mean())
        metrics[f"{name}/accuracy"] = float((outputs.argmax(1) == y.argmax(1)).mean())
    print(json.dumps(metrics))


for step in range(1, args.steps + 1):
    for k, gradient in enumerate(gradients(*splits["train"])):
        means[k] += 0.1 * (gradient - means[k])
        squares[k] += 0.02 * (gradient**2 - squares[k])
        update = means[k] / (1 - 0.9**step) / (np.sqrt(squares[k] / (1 - 0.98**step)) + 1e-8)
        weights[k] -= args.lr * (update + args.weight_decay * weights[k])
    if step % 20 == 0:
        report(step)

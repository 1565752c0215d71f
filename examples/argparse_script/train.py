"""An ordinary training script, which knows nothing of gensweep. It fits a line to noisy points."""

import argparse
import json
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default=9)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, default=Path())
args = parser.parse_args()

rng = random.Random(args.seed)
points = [(x, 2 * x + rng.gauss(0, 0.1)) for x in (rng.uniform(-1, 1) for _ in range(100))]
checkpoint = args.out / "checkpoint.json"
done, slope = json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, 0.0)

for epoch in range(done + 1, args.epochs + 1):
    slope -= args.lr * sum(2 * x * (slope * x - y) for x, y in points) / len(points)
    loss = sum((slope * x - y) ** 2 for x, y in points) / len(points)
    print(json.dumps({"epoch": epoch, "loss": loss}))
    # Whole or not at all, since a run can be killed at any moment.
    (partial := checkpoint.with_suffix(".new")).write_text(json.dumps([epoch, slope]))
    partial.replace(checkpoint)

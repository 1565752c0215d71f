"""Write data/: noisy codes of coloured shapes, of which only some pairs are ever labelled."""

import argparse
import json
from pathlib import Path

import numpy as np

KINDS, WIDTH = 8, 64

parser = argparse.ArgumentParser()
parser.add_argument("--diversity", type=int, default=2, help="the colours that a shape is seen in")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
rng = np.random.default_rng(args.seed)
shape_codes, colour_codes = rng.normal(size=(2, KINDS, WIDTH))


def examples(count: int, least: int, most: int) -> dict[str, np.ndarray]:
    """Return objects whose colour lies from `least` to `most` places after their shape."""
    shapes = rng.integers(KINDS, size=count)
    colours = (shapes + rng.integers(least, most + 1, size=count)) % KINDS
    codes = shape_codes[shapes] + 2 * colour_codes[colours] + 2 * rng.normal(size=(count, WIDTH))
    return {"codes": codes.astype("float32"), "shapes": shapes}


Path("data").mkdir(exist_ok=True)
np.savez("data/unlabelled.npz", codes=examples(4000, 0, KINDS - 1)["codes"])
np.savez("data/labelled.npz", **examples(200, 0, args.diversity - 1))
np.savez("data/unseen.npz", **examples(1000, args.diversity, KINDS - 1))
print(json.dumps({"labelled_pairs": KINDS * args.diversity}))

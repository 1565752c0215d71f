"""A small script for tests of edits. It notes each training, and its lines can be swapped."""

from pathlib import Path

from support import gensweep, note, write_sweep

SCRIPT = """import argparse, json, random
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1.0)
parser.add_argument("--wd", type=float, default=0.0)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
print(args, file=open({notes!r}, "a"))
print("begining")
for step in range(1, 5):
    score = step * args.lr - args.wd + random.Random(args.seed).random() / 100
    print(f"step {{step}} score {{score}} twice {{2 * score}}")
"""
KEYS = {
    "command": "python train.py --seed {seed}",
    "metrics": {"score": "score {number}"},
    "objective": {"score": "max"},
    "space": {"lr": [1.0, 2.0]},
}


def write_script():
    Path("train.py").write_text(SCRIPT.format(notes=str(note("trained"))))


def edit(old, new, name="train.py"):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def trainings():
    """Return how many runs have really trained since the last call."""
    lines = note("trained").read_text().splitlines() if note("trained").exists() else []
    note("trained").unlink(missing_ok=True)
    return len(lines)


def run(*flags, name="s", code=0, **changes):
    """Run the sweep with these changes to its keys, and return all that it printed."""
    keys = {key: value for key, value in (KEYS | changes).items() if value is not None}
    done = gensweep("run", write_sweep(name, **keys), *flags, code=code)
    return done.stdout + done.stderr

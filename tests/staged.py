"""A small project of three stages, each of which notes when it really runs."""

from collections import Counter

from projects import leave
from support import note

_HEAD = """import argparse, json, os, random, sys, time
parser = argparse.ArgumentParser()
parser.add_argument("--n", type=int, default=1)
parser.add_argument("--rate", type=float, default=1.0)
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--bonus", type=float, default=0.0)
parser.add_argument("--seed", type=int, default=-1)
parser.add_argument("--out", default=".")
args = parser.parse_args()
NAME, NOTES = sys.argv[0].removesuffix(".py"), {notes!r}
with open(NOTES + "/ran", "a") as file:
    print(NAME, file=file)
def hold():
    while os.path.exists(f"{{NOTES}}/hold-{{NAME}}"):
        open(f"{{NOTES}}/holding-{{NAME}}", "w").close()
        time.sleep(0.05)
"""
SCRIPTS = {
    "data.py": """os.makedirs("data", exist_ok=True)
with open("data/set.txt", "w") as file:
    print(args.n, file=file, flush=True)
    hold()
    print(args.n, file=file)
assert args.n > 0, f"n is {args.n}"
""",
    "train.py": """size = sum(map(int, open("data/set.txt")))
done, weight = json.load(open("state.json")) if os.path.exists("state.json") else (0, 0.0)
for step in range(done + 1, args.steps + 1):
    weight += size * args.rate + random.Random(f"{args.seed} {step}").random() / 100
    with open(NOTES + "/ran", "a") as file:
        print("step", file=file)
    print(json.dumps({"step": step, "weight": weight}), flush=True)
    json.dump([step, weight], open("state.json", "w"))
    if step == 2:
        hold()
open(args.out + "/model.txt", "w").write(str(weight))
""",
    "eval.py": """hold()
weight = float(open(args.out + "/model.txt").read())
open(args.out + "/verdict.txt", "w").write("good")
print("score is", weight + args.bonus + float(open("test.txt").read()))
""",
}
STAGES = {
    "data": "python data.py --n {n}",
    "train": "python train.py --seed {seed} --out {dir} {*flags}",
    "eval": {
        "command": "python eval.py --out {train.dir}",
        "metrics": {"score": "score is {number}"},
    },
}


def write_project():
    head = _HEAD.format(notes=str(note("")))
    leave({name: head + text for name, text in SCRIPTS.items()} | {"test.txt": "0"})


def keys(**changes):
    """Return a sweep of 8 runs, which need 2 datasets."""
    space = {"n": [1, 2], "rate": [1.0, 10.0]}
    usual = {"stages": STAGES, "space": space, "seeds": 2, "objective": {"eval/score": "max"}}
    return {name: value for name, value in (usual | changes).items() if value is not None}


def ran():
    """Return how often each stage, and a step of training, has run since the last call."""
    names = note("ran").read_text().split() if note("ran").exists() else []
    note("ran").unlink(missing_ok=True)
    return dict(Counter(names))


def stages_run():
    return {name: count for name, count in ran().items() if name != "step"}

from pathlib import Path


def train(params, seed):
    return {"y": params["x"] * int(Path("factor.txt").read_text())}


def probe(folder):
    return {"probe": int(Path("factor.txt").read_text())}

from helper import OFFSET


def train(params, seed):
    return {"y": params["x"] + OFFSET}

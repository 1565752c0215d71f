def f(params, seed):
    return {"y": params["x"] / 10 - params.get("lr", 0) ** 2 + seed % 3 / 100}

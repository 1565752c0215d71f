"""A measurement of your own: gensweep measure own-parts examples/own_parts/norms.py:weight_norm"""


def weight_norm(task):
    squares = sum(weight.square().sum() for weight in task.model.parameters())
    return {"geometry/weight_norm": squares.sqrt()}

# A W&B sweep file, which gensweep runs as it is.
name: wandb-bowl
program: train.py
method: grid
metric: {name: loss, goal: minimize}
parameters:
  optimizer:
    parameters:
      lr: {values: [0.01, 0.1]}
      momentum: {value: 0.5}
  seed: {values: [1]}

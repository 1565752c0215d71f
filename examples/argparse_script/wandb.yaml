# A W&B sweep file, as `wandb sweep` takes it.
name: line-bayes
program: train.py
method: bayes
metric: {name: loss, goal: minimize}
run_cap: 9
parameters:
  lr: {distribution: log_uniform_values, min: 0.01, max: 1}
  epochs: {value: 9}
early_terminate: {type: hyperband, min_iter: 3}

title: a bowl
seed: 0
steps: 10
optimizer:
  lr: 0.1
  momentum: 0.0

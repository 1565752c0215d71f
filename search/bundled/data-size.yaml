description: Does more data make up for less diversity? (del Rio et al. 2025)
task: multimodal
seeds: 3
space:
  colors: [8, 216]
  train_size: [9375, 18750, 37500, 75000]  # an eighth to all of the paper's training set

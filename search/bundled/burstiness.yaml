description: Does limiting the colours in a training scene help? (del Rio et al. 2025)
task: multimodal
preset: crowded
seeds: 3
space:
  colors: [8, 27, 64, 125, 216]
  burst_probability: [0, 0.5, 1]

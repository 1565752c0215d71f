description: Does turning the hue of training pictures help? (del Rio et al. 2025)
task: multimodal
seeds: 3
space:
  colors: [8, 27, 64, 125, 216]
  jitter: [0, 0.05, 0.1, 0.5]

description: Does a larger palette help with held-out colour-shape pairs? (del Rio et al. 2025)
task: multimodal
seeds: 3
space:
  colors: [8, 27, 64, 125, 216]

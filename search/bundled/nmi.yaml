description: Does the NMI of colour and shape predict generalization? (del Rio et al. 2025)
task: multimodal
seeds: 3
# A shape cannot be barred from more than half the palette; those cells are skipped.
space:
  colors: [8, 216]
  exclusive_colors: [1, 2, 3, 4, 8, 32, 64, 108]

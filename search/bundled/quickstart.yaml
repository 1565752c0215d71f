description: Both papers' main effect in minutes, low against high diversity
seeds: 2
tasks:
  multimodal:
    fixed: {steps: 1000}
    space:
      colors: [8, 216]
  seq2seq:
    space:
      primitives: [3, 300]

description: The same with twice and thrice in the grammar (Kagitha 2020)
task: seq2seq
seeds: 5
fixed: {split: multipliers}
space:
  primitives: [3, 50, 100, 300, 500]

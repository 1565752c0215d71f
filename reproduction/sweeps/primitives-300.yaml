description: The demo's LSTM at 300 primitives, with ten times as many seeds
task: seq2seq
seeds: 30
space:
  primitives: [300]

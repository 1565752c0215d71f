description: Do more primitives teach an LSTM to apply modifiers to new ones? (Kagitha 2020)
task: seq2seq
seeds: 5
space:
  primitives: [3, 10, 20, 50, 100, 200, 300, 400, 500]

description: How many primitives does the LSTM need to generalize, at each of two widths?
task: seq2seq
space:
  primitives: {min: 3, max: 1000, log: true}
  hidden_size: [72, 144]
threshold: {parameter: primitives, success: "ood/accuracy >= 0.9"}
budget: {runs: 72}

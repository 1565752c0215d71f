description: How many primitives does the LSTM need to generalize, at each of two widths?
task: seq2seq
space:
  primitives: {min: 3, max: 500, log: true}
  hidden_size: [144, 192]
threshold: {parameter: primitives, success: "ood/accuracy >= 0.9"}
budget: {runs: 72}

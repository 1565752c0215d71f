description: How many primitives does the LSTM need to generalize, at each of two widths?
# The range ends at 500, since with 1,000 primitives the `small` recipe makes too few updates.
task: seq2seq
space:
  primitives: {min: 3, max: 500, log: true}
  hidden_size: [72, 144]
threshold: {parameter: primitives, success: "ood/accuracy >= 0.9"}
budget: {runs: 72}

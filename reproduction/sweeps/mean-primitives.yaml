description: At how many primitives does the LSTM's mean accuracy on held-out commands reach 0.9?
task: seq2seq
fixed: {rounds: 10}
runs_from: {path: ../results/primitives/runs.csv, parameters: [primitives], seed: seed}
space:
  primitives: {min: 3, max: 500, log: true}
threshold: {parameter: primitives, reaches: "ood/accuracy >= 0.9"}
budget: {runs: 69}

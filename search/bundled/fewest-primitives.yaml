description: The fewest primitives with which the LSTM reaches 0.9 on held-out ones
task: seq2seq
sampler: tpe
configs: 12
seeds: 3
objective: {primitives: min}
constraints: ["ood/accuracy >= 0.9"]
space:
  primitives: {min: 20, max: 500, log: true}

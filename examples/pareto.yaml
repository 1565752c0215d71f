# gensweep run examples/pareto.yaml
description: The best accuracy on held-out primitives for each cost in processor time
task: seq2seq
space:
  primitives: {min: 20, max: 400, log: true}
  hidden_size: {min: 32, max: 192, step: 16}
  steps: {min: 200, max: 1600, step: 200}
objective: {ood/accuracy: max, time/cpu_s: min}
configs: 16
seeds: 2

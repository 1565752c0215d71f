description: Learned against fixed action vectors on add_jump, each with its own dropout and rate
task: seq2seq
preset: benchmark
seeds: [200, 201]
fixed: {split: add_jump, primitives: 100, train_size: 13000, transform: "patel.py:EachLineOnce", rounds: 1}
space:
  fixed_action_vectors: [false, true]
tune:
  space: {dropout: {min: 0.0, max: 0.4, step: 0.05}, lr: {min: 2.0e-3, max: 1.2e-2, log: true}}
  configs: 4
  objective: {ood/accuracy: max}

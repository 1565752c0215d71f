description: Which recipe generalizes best on add_jump, in at most 15 CPU-minutes a run?
task: seq2seq
preset: benchmark
fixed: {split: add_jump, primitives: 100, train_size: 13000, transform: "patel.py:EachLineOnce", rounds: 1}
space:
  recipe:
    settings:
      # Patel et al. train for 150 passes at 5e-4. The limit allows 22, so the rate is higher.
      transformer: {architecture: "patel.py:Transformer", dropout: 0.1, lr: 2.0e-3, steps: 4500}
      learned-tuned: {fixed_action_vectors: false, dropout: 0.2, lr: 7.2e-3}
      fixed-tuned: {fixed_action_vectors: true, dropout: 0.25, lr: 5.3e-3}
      fixed: {fixed_action_vectors: true, dropout: 0.3, lr: 5.0e-3}
racing: true
sampler: grid
seeds: [300, 301, 302]
budget: {runs: 8}

description: The preset `benchmark` on add_jump, with seeds that played no part in choosing it
task: seq2seq
preset: benchmark
seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
fixed: {split: add_jump, primitives: 100}
space:
  jump_alone:
    settings:
      repeated: {train_size: null}
      once: {train_size: 13000, transform: "patel.py:EachLineOnce"}

description: Do more primitives help on SCAN's add_jump? (Patel et al. 2022)
task: seq2seq
preset: benchmark
seeds: 3
fixed: {split: add_jump}
space:
  primitives: [3, 100]
claims:
  - says: 100 primitives generalize better than 3
    difference: ood/accuracy
    of: {primitives: 100}
    minus: {primitives: 3}
    above: 0
    requires: fitted
published:
  source: Patel et al. 2022

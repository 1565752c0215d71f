description: Both papers' main effect in minutes, low against high diversity
seeds: 3
tasks:
  multimodal:
    preset: quick
    fixed: {rounds: 2}
    space:
      colors: [8, 216]
  seq2seq:
    space:
      primitives: [3, 300]
claims:
  - says: 216 colours generalize better than 8
    task: multimodal
    difference: ood/accuracy
    of: {colors: 216}
    minus: {colors: 8}
    above: 0
    requires: fitted
  - says: 300 primitives generalize better than 3
    task: seq2seq
    difference: ood/accuracy
    of: {primitives: 300}
    minus: {primitives: 3}
    above: 0
    requires: fitted

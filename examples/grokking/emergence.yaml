description: When does the network generalize, by the share of the table that it sees?
command: python train.py --seed {seed}
space:
  fraction: [0.55, 0.6, 0.65, 0.7]
seeds: 10
derive:
  grok_step: {first: "val/accuracy >= 0.9"}
  best_accuracy: {max: val/accuracy}
claims:
  - says: More data makes it generalize sooner
    difference: grok_step
    of: {fraction: 0.7}
    minus: {fraction: 0.6}
    below: 0

description: Does more data make up for less diversity? (del Rio et al. 2025)
task: multimodal
seeds: 3
space:
  colors: [8, 216]
  train_size: [9375, 18750, 37500, 75000]  # an eighth to all of the paper's training set
claims:
  - says: With 8 colours, more data hardly helps
    difference: ood/accuracy
    of: {train_size: 75000}
    minus: {train_size: 9375}
    where: {colors: 8}
    below: 0.05
    requires: fitted
    published: -0.015
  - says: With 216 colours, it does
    difference: ood/accuracy
    of: {train_size: 75000}
    minus: {train_size: 9375}
    where: {colors: 216}
    above: 0
    requires: fitted
    published: 0.467
  - says: An eighth of the diverse data beats all of the other
    difference: ood/accuracy
    of: {colors: 216, train_size: 9375}
    minus: {colors: 8, train_size: 75000}
    above: 0
    requires: fitted
    published: 0.427
published:
  source: del Rio et al. 2025, Table 3
  values:
    - {colors: 8, train_size: 9375, id/accuracy: 0.971, ood/accuracy: 0.021}
    - {colors: 8, train_size: 18750, id/accuracy: 0.99, ood/accuracy: 0.012}
    - {colors: 8, train_size: 37500, id/accuracy: 0.992, ood/accuracy: 0.006}
    - {colors: 8, train_size: 75000, id/accuracy: 0.996, ood/accuracy: 0.006}
    - {colors: 216, train_size: 9375, id/accuracy: 0.451, ood/accuracy: 0.433}
    - {colors: 216, train_size: 18750, id/accuracy: 0.891, ood/accuracy: 0.81}
    - {colors: 216, train_size: 37500, id/accuracy: 0.944, ood/accuracy: 0.884}
    - {colors: 216, train_size: 75000, id/accuracy: 0.963, ood/accuracy: 0.9}

description: Does a larger palette help with held-out colour-shape pairs? (del Rio et al. 2025)
task: multimodal
seeds: 3
space:
  colors: [8, 27, 64, 125, 216]
claims:
  - says: With 8 colours, shape does not generalize
    mean: ood/accuracy
    where: {colors: 8}
    below: 0.1
    requires: fitted
    published: 0.006
  - says: 216 colours generalize better than 8
    difference: ood/accuracy
    of: {colors: 216}
    minus: {colors: 8}
    above: 0
    requires: fitted
    published: 0.894
  - says: Generalization rises with the palette
    trend: ood/accuracy
    along: colors
    above: 0
    requires: fitted
  - says: Colour generalizes better too
    difference: ood/color_accuracy
    of: {colors: 216}
    minus: {colors: 8}
    above: 0
    requires: fitted
    published: 0.274
  - says: Parallel shape vectors go with generalization
    correlation: ood/accuracy
    against: geometry/p_score_shape
    above: 0
    requires: fitted
    published: 0.76
  - says: Diversity disentangles shape vectors
    trend: geometry/disentanglement_shape
    along: colors
    above: 0
    requires: fitted
  - says: Diversity makes shape vectors more complete
    trend: geometry/completeness_shape
    along: colors
    above: 0
    requires: fitted
  - says: Diversity entangles colour vectors
    trend: geometry/disentanglement_color
    along: colors
    below: 0
    requires: fitted
published:
  source: del Rio et al. 2025, Tables 1 and 4
  values:
    - {colors: 8, id/accuracy: 0.996, ood/accuracy: 0.006}
    - {colors: 27, id/accuracy: 0.969, ood/accuracy: 0.015}
    - {colors: 64, id/accuracy: 0.969, ood/accuracy: 0.485}
    - {colors: 125, id/accuracy: 0.961, ood/accuracy: 0.818}
    - {colors: 216, id/accuracy: 0.963, ood/accuracy: 0.9}

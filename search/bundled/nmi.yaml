description: Does the NMI of colour and shape predict generalization? (del Rio et al. 2025)
task: multimodal
seeds: 3
# A shape cannot be barred from more than half the palette; those cells are skipped.
space:
  colors: [8, 216]
  exclusive_colors: [1, 2, 3, 4, 8, 32, 64, 108]
claims:
  - says: Lower NMI goes with generalization
    correlation: ood/accuracy
    against: data/nmi
    below: 0
    requires: fitted
    published: -0.79
  - says: It does so within a palette too
    correlation: ood/accuracy
    against: data/nmi
    holding: colors
    below: 0
    requires: fitted
  - says: At a similar NMI, the larger palette generalizes better
    difference: ood/accuracy
    of: {colors: 216, exclusive_colors: 64}
    minus: {colors: 8, exclusive_colors: 1}
    above: 0
    requires: fitted
  - says: Lower NMI goes with parallel shape vectors
    correlation: geometry/p_score_shape
    against: data/nmi
    below: 0
    requires: fitted
published:
  source: del Rio et al. 2025, Section 7

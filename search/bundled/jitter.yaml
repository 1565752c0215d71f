description: Does turning the hue of training pictures help? (del Rio et al. 2025)
task: multimodal
preset: converged
seeds: 3
space:
  colors: [8, 27, 64, 125, 216]
  jitter: [0, 0.05, 0.1, 0.5]
# The paper's gain is at 64 colours, where it starts from 0.49. Our curve is that low at 27.
claims:
  - says: Full jitter helps where there is room to gain
    difference: ood/accuracy
    of: {jitter: 0.5}
    minus: {jitter: 0}
    where: {colors: 27}
    above: 0
    requires: fitted
    published: 0.153 at 64 colours
  - says: So does a little
    difference: ood/accuracy
    of: {jitter: 0.05}
    minus: {jitter: 0}
    where: {colors: 27}
    above: 0
    requires: fitted
    published: 0.086 at 64 colours
  - says: Parallel shape vectors go with generalization
    correlation: ood/accuracy
    against: geometry/p_score_shape
    above: 0
    requires: fitted
    published: 0.73
published:
  source: del Rio et al. 2025, Tables 1 and 6
  values:
    - {colors: 8, jitter: 0, id/accuracy: 0.996, ood/accuracy: 0.006}
    - {colors: 8, jitter: 0.05, id/accuracy: 0.996, ood/accuracy: 0.004}
    - {colors: 8, jitter: 0.1, id/accuracy: 0.996, ood/accuracy: 0.009}
    - {colors: 8, jitter: 0.5, id/accuracy: 0.997, ood/accuracy: 0.003}
    - {colors: 27, jitter: 0, id/accuracy: 0.969, ood/accuracy: 0.015}
    - {colors: 27, jitter: 0.05, id/accuracy: 0.974, ood/accuracy: 0.014}
    - {colors: 27, jitter: 0.1, id/accuracy: 0.973, ood/accuracy: 0.017}
    - {colors: 27, jitter: 0.5, id/accuracy: 0.972, ood/accuracy: 0.011}
    - {colors: 64, jitter: 0, id/accuracy: 0.969, ood/accuracy: 0.485}
    - {colors: 64, jitter: 0.05, id/accuracy: 0.971, ood/accuracy: 0.571}
    - {colors: 64, jitter: 0.1, id/accuracy: 0.973, ood/accuracy: 0.623}
    - {colors: 64, jitter: 0.5, id/accuracy: 0.978, ood/accuracy: 0.638}
    - {colors: 125, jitter: 0, id/accuracy: 0.961, ood/accuracy: 0.818}
    - {colors: 125, jitter: 0.05, id/accuracy: 0.968, ood/accuracy: 0.85}
    - {colors: 125, jitter: 0.1, id/accuracy: 0.967, ood/accuracy: 0.792}
    - {colors: 125, jitter: 0.5, id/accuracy: 0.969, ood/accuracy: 0.858}
    - {colors: 216, jitter: 0, id/accuracy: 0.963, ood/accuracy: 0.9}
    - {colors: 216, jitter: 0.05, id/accuracy: 0.968, ood/accuracy: 0.922}
    - {colors: 216, jitter: 0.1, id/accuracy: 0.964, ood/accuracy: 0.91}
    - {colors: 216, jitter: 0.5, id/accuracy: 0.967, ood/accuracy: 0.92}

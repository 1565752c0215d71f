description: Do bursts help at 27 colours, in scenes of 3 to 5 objects? (del Rio et al. 2025)
task: multimodal
preset: crowded
seeds: {until: settled, min: 3, max: 5}
fixed: {colors: 27, rounds: 4, fit_accuracy: 0.92}
space:
  burst_probability: [0, 1]
# The paper's gain is at 64 colours, where it starts from 0.49. Our curve is that low at 27.
claims:
  - says: Bursts help where there is room to gain
    difference: ood/accuracy
    of: {burst_probability: 1}
    minus: {burst_probability: 0}
    above: 0
    requires: fitted
    published: 0.148 at 64 colours

description: Do bursts help at 64 colours, in scenes of 3 to 5 objects? (del Rio et al. 2025)
task: multimodal
preset: crowded
seeds: {until: settled, min: 3, max: 5}
fixed: {colors: 64, rounds: 6, fit_accuracy: 0.92}
space:
  burst_probability: [0, 1]
# Crowded scenes are harder, so they need more colours to start as high as the paper's 0.49.
claims:
  - says: Bursts help at 64 colours
    difference: ood/accuracy
    of: {burst_probability: 1}
    minus: {burst_probability: 0}
    above: 0
    requires: fitted
    published: 0.148

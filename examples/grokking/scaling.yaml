description: How does the share of the table that is needed scale with the modulus?
command: python train.py --seed {seed}
space:
  fraction: {min: 0.15, max: 0.95, log: true}
  modulus: [17, 23, 31, 41, 53]
threshold: {parameter: fraction, success: "val/accuracy >= 0.9", scales_with: modulus}
budget: {runs: 72}
labels: {fraction: share of the table in training}
claims:
  - {says: A larger table needs a smaller share of it, estimate: exponent, below: 0}

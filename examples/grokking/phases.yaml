description: At which widths, and from how much data, does the network generalize?
command: python train.py --seed {seed}
space:
  fraction: [0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8]
  width: [32, 64, 128, 256]
seeds: 3
threshold: {parameter: fraction, success: "val/accuracy >= 0.9"}
labels: {fraction: share of the table in training}

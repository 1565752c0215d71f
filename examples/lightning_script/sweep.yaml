name: lightning-line
command: python train.py --seed {seed}
space: {lr: [0.001, 0.5]}
objective: {val/accuracy: max}

command: python train.py {x} {seed}
space: {x: [1, 2]}

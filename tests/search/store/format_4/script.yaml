command: python train.py
space: {rate: [1.0, 2.0]}

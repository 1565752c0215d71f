name: line
command: python train.py --seed {seed} --out {dir}
space: {lr: [0.01, 0.1, 1.0]}
objective: {loss: min}
seeds: 2

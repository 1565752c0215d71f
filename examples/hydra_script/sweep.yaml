name: bowl
command: python train.py seed={seed}
space:
  optimizer.lr: [0.01, 0.3]
objective: {loss: min}

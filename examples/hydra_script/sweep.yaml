name: bowl
command: python train.py seed={seed}
space:
  optimizer.lr: [0.01, 0.3]
metrics:
  step: "step {number}"
  loss: "loss {number}"
objective: {loss: min}

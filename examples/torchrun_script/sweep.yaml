name: torchrun-line
command: torchrun --nproc-per-node 2 --master-port {port} train.py {*yaml_file+seed}
space:
  recipe:
    settings:
      gentle: {optimizer.lr: 0.01, batch_size: 8}
      bold: {optimizer.lr: 0.3, batch_size: 64}
objective: {loss: min}
resources: {cpu: 2}   # on a machine with cards, add gpu: 2

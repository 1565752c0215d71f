# One dataset and one pretraining for each seed feed both fine-tunings.
name: three_stages
stages:
  data: python make_data.py --diversity {diversity} --seed {seed}
  pretrain: python pretrain.py --seed {seed}
  finetune: python finetune.py --layers {layers} --seed {seed}
fixed: {diversity: 3}
space: {layers: [head, all]}
seeds: 2
objective: {finetune/accuracy: max}

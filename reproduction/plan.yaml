# Each sweep of the reproduction, with its `--set` values. Those keep it within two CPU-hours.
quickstart: []
diversity: []
jitter:
  - space.colors=[8,27,64]
  - space.jitter=[0,0.05,0.5]
  - "seeds={until: settled, min: 3, max: 6}"
burstiness:
  - space.colors=[8,27,64]
  - "seeds={until: settled, min: 3, max: 5}"
crowded-bursts: []
crowded-bursts-64: []
nmi: []
data-size:
  - space.train_size=[9375,75000]
capacity:
  - space.hidden_size=[32,64,128]
  - fixed.rounds=3
primitives: []
primitives-300: []
multipliers:
  - "seeds={until: settled, min: 5, max: 16}"
architectures: []
add-jump:
  - seeds=[10,11,12]
add-jump-fresh: []
add-jump-tune: []
add-jump-race: []
mean-colors: []
mean-primitives: []

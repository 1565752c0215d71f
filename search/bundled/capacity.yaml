description: Does a lack of capacity explain the effect of diversity? (del Rio et al. 2025)
task: multimodal
seeds: 3
# The paper narrows the model at 8 colours, as here. At 216 it widens it, which needs a GPU:
#   --set preset=paper --set 'space.colors=[216]' --set 'space.hidden_size=[256,512,1024]'
space:
  colors: [8, 216]
  hidden_size: [32, 64, 128, 256]
claims:
  - says: A narrow model does not generalize from 8 colours either
    mean: ood/accuracy
    where: {colors: 8, hidden_size: 32}
    below: 0.1
    requires: fitted
    published: 0.0
  - says: Narrowing it costs accuracy on familiar pairs
    difference: id/accuracy
    of: {hidden_size: 32}
    minus: {hidden_size: 64}
    where: {colors: 8}
    below: 0
    requires: fitted
    published: -0.073
  - says: With 216 colours, width helps
    trend: ood/accuracy
    along: hidden_size
    where: {colors: 216}
    above: 0
    requires: fitted
    published: 0.024 from 256 to 1024
published:
  source: del Rio et al. 2025, Table 7
  values:
    - {colors: 8, hidden_size: 32, id/accuracy: 0.908, ood/accuracy: 0}
    - {colors: 8, hidden_size: 64, id/accuracy: 0.981, ood/accuracy: 0}
    - {colors: 8, hidden_size: 128, id/accuracy: 0.995, ood/accuracy: 0.002}
    - {colors: 8, hidden_size: 256, id/accuracy: 0.996, ood/accuracy: 0.006}
    - {colors: 216, hidden_size: 256, id/accuracy: 0.963, ood/accuracy: 0.9}
    - {colors: 216, hidden_size: 512, id/accuracy: 0.973, ood/accuracy: 0.935}
    - {colors: 216, hidden_size: 1024, id/accuracy: 0.976, ood/accuracy: 0.924}

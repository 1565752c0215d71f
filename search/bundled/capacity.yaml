description: Does a lack of capacity explain the effect of diversity? (del Rio et al. 2025)
task: multimodal
seeds: 3
# The paper narrows the model at 8 colours, as here. At 216 it widens it, which needs a GPU:
#   --set preset=paper --set 'space.colors=[216]' --set 'space.hidden_size=[256,512,1024]'
space:
  colors: [8, 216]
  hidden_size: [32, 64, 128, 256]

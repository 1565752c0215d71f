name: own-parts
tasks:
  seq2seq:
    fixed: {transform: skews.py:ZipfLines}
    space:
      architecture: [lstm_attention, models.py:Gru]
      depth: [1, 2]
      exponent: [0, 2]
  multimodal:
    fixed: {architecture: models.py:Glance, transform: skews.py:ZipfColors}
    space: {exponent: [0, 2]}

description: The LSTM against its rivals, on held-out primitives and on compounds (Kagitha 2020)
task: seq2seq
seeds: 3
space:
  architecture: [lstm_attention, syntactic_attention, meta_seq2seq, transformer]
  primitives: [3, 300]

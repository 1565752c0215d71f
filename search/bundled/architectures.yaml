description: The LSTM against its rivals, on held-out primitives and on compounds (Kagitha 2020)
task: seq2seq
preset: converged
seeds: 3
space:
  architecture: [lstm_attention, syntactic_attention, meta_seq2seq, transformer]
  primitives: [3, 300]
claims:
  - says: Syntactic attention beats the LSTM at 3 primitives
    difference: ood/accuracy
    of: {architecture: syntactic_attention}
    minus: {architecture: lstm_attention}
    where: {primitives: 3}
    above: 0
    requires: fitted
  - says: Meta seq2seq beats the LSTM at 3 primitives
    difference: ood/accuracy
    of: {architecture: meta_seq2seq}
    minus: {architecture: lstm_attention}
    where: {primitives: 3}
    above: 0
    requires: fitted
  - says: Syntactic attention fails on compounds
    mean: ood/compound_same_accuracy
    where: {architecture: syntactic_attention}
    below: 0.05
    requires: fitted
    published: 0.0
  - says: Meta seq2seq fails on compounds
    mean: ood/compound_same_accuracy
    where: {architecture: meta_seq2seq}
    below: 0.05
    requires: fitted
    published: 0.0
  - says: The LSTM at 300 primitives does not
    mean: ood/compound_same_accuracy
    where: {architecture: lstm_attention, primitives: 300}
    above: 0.05
    requires: fitted
    published: 1.0
published:
  source: Kagitha 2020, Section 4

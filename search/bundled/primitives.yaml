description: Do more primitives teach an LSTM to apply modifiers to new ones? (Kagitha 2020)
task: seq2seq
preset: converged
seeds: 5
space:
  primitives: [3, 10, 20, 50, 100, 200, 300, 400, 500]
claims:
  - says: With 3 primitives, the LSTM does not generalize
    mean: ood/accuracy
    where: {primitives: 3}
    below: 0.1
    requires: fitted
    published: 0.0
  - says: With 300, it does
    mean: ood/accuracy
    where: {primitives: 300}
    above: 0.75
    requires: fitted
    published: 1.0
  - says: Generalization rises with the primitives
    trend: ood/accuracy
    along: primitives
    above: 0
    requires: fitted
  - says: Surgery accuracy goes with generalization
    correlation: ood/accuracy
    against: geometry/surgery_accuracy
    above: 0
    requires: fitted
    published: 0.99
  - says: Compounds of one direction improve too
    trend: ood/compound_same_accuracy
    along: primitives
    above: 0
    requires: fitted
  - says: Compounds of two directions stay near zero
    mean: ood/compound_mixed_accuracy
    below: 0.1
    requires: fitted
    published: 0.0
published:
  source: Kagitha 2020, medians of 5 seeds
  values:
    - {primitives: 3, ood/accuracy: 0.0}
    - {primitives: 10, ood/accuracy: 0.042}
    - {primitives: 20, ood/accuracy: 0.083}
    - {primitives: 50, ood/accuracy: 0.667}
    - {primitives: 100, ood/accuracy: 0.583}
    - {primitives: 200, ood/accuracy: 0.917}
    - {primitives: 300, ood/accuracy: 1.0}
    - {primitives: 400, ood/accuracy: 1.0}
    - {primitives: 500, ood/accuracy: 0.917}

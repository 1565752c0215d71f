description: The same with twice and thrice in the grammar (Kagitha 2020)
task: seq2seq
preset: converged
seeds: 5
fixed: {split: multipliers}
space:
  primitives: [3, 50, 100, 300, 500]
claims:
  - says: With multipliers, even 500 primitives teach no more than about half
    mean: ood/accuracy
    where: {primitives: 500}
    below: 0.6
    requires: fitted
    published: 0.4 to 0.5
  - says: They do teach about half
    mean: ood/accuracy
    where: {primitives: 500}
    above: 0.3
    requires: fitted
    published: 0.4 to 0.5
published:
  source: Kagitha 2020, Section 2

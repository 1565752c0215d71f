description: At how many colours does the mean accuracy on held-out shapes reach a half?
runs_from: {path: ../results/diversity/runs.csv, parameters: [colors], seed: seed}
threshold: {parameter: colors, reaches: "ood/accuracy >= 0.5"}

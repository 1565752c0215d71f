description: How many colours does the transformer need to name most held-out shapes?
task: multimodal
preset: converged
space:
  colors: {min: 8, max: 216, log: true}
threshold: {parameter: colors, success: "ood/accuracy >= 0.5"}
budget: {runs: 20}

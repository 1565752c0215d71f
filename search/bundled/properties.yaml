description: A TPE search over the data properties and the width, in both tasks
sampler: tpe
preset: converged
configs: 20
objective: {ood/accuracy: max}
tasks:
  multimodal:
    space:
      colors: {min: 8, max: 216, log: true}
      burst_probability: {min: 0, max: 1}
      jitter: {min: 0, max: 0.5, step: 0.05}
      hidden_size: [48, 64, 96]
  seq2seq:
    space:
      primitives: {min: 3, max: 500, log: true}
      hidden_size: [50, 100, 200]

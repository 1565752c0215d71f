task: seq2seq
preset: tiny
fixed: {steps: 2}
space: {primitives: [3]}

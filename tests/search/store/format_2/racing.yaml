{task: study.py:f, space: {x: [11, 12]}, racing: true, sampler: grid, objective: {y: max}, budget: {runs: 3}}

{task: study.py:f, space: {x: [1]}, tune: {space: {lr: [0.1, 0.2, 0.3]}, configs: 2, objective: {y: max}}}

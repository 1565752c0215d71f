task: study.py:train
space: {x: [1, 2]}

task: alone.py:train
space: {x: [1, 2]}

{task: study.py:f, space: {x: {min: 1, max: 9}}, threshold: {parameter: x, success: "y >= 0.5"}, budget: {runs: 4}}

{command: "python train.py {x}", metrics: {score: "(?:score|result): {number}"}, space: {x: [1, 2]}}

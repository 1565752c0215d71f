import argparse
import json

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, default=1.0)
parser.add_argument("--width", type=int, default=8)
args = parser.parse_args()
for step in (1, 2):
    print(json.dumps({"step": step, "score": args.rate * args.width * step}))

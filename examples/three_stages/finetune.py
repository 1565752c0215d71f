"""Teach models/encoder.pt to name shapes, and score it on colours that they were never seen in."""

import argparse
import json

import numpy as np
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--layers", choices=["head", "all"], default="all", help="those that learn")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
torch.manual_seed(args.seed)


def load(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    data = np.load(f"data/{name}.npz")
    return torch.from_numpy(data["codes"]), torch.from_numpy(data["shapes"])


encoder, head = torch.nn.Linear(64, 14), torch.nn.Linear(14, 8)
encoder.load_state_dict(torch.load("models/encoder.pt"))
model = torch.nn.Sequential(encoder, head)
optimizer = torch.optim.Adam((model if args.layers == "all" else head).parameters(), lr=0.01)
(codes, shapes), (new_codes, new_shapes) = load("labelled"), load("unseen")
for step in range(1, 201):
    loss = torch.nn.functional.cross_entropy(model(codes), shapes)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        accuracy = (model(new_codes).argmax(1) == new_shapes).float().mean()
        print(json.dumps({"step": step, "loss": loss.item(), "accuracy": accuracy.item()}))

torch.save(model.state_dict(), "models/classifier.pt")

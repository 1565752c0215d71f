"""Train an autoencoder on data/unlabelled.npz, and save its encoder as models/encoder.pt."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
torch.manual_seed(args.seed)

codes = torch.from_numpy(np.load("data/unlabelled.npz")["codes"])
encoder, decoder = torch.nn.Linear(64, 14), torch.nn.Linear(14, 64)
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.01)
for step in range(1, args.steps + 1):
    batch = codes[torch.randint(len(codes), (256,))]
    loss = torch.nn.functional.mse_loss(decoder(encoder(batch)), batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        print(json.dumps({"step": step, "loss": loss.item()}))

Path("models").mkdir(exist_ok=True)
torch.save(encoder.state_dict(), "models/encoder.pt")

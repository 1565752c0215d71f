"""A linear classifier in Lightning, with its default logger."""

import argparse

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr, self.layer = lr, torch.nn.Linear(4, 2)

    def training_step(self, batch, _):
        loss = torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch, _):
        self.log("val/accuracy", (self.layer(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr)


def batches(count):
    x = torch.randn(count, 4)
    return DataLoader(TensorDataset(x, (x.sum(1) > 0).long()), 32)


parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
lightning.seed_everything(options.seed)
trainer = lightning.Trainer(max_epochs=3, log_every_n_steps=4, enable_progress_bar=False)
trainer.fit(Classifier(options.lr), batches(256), batches(128))

"""An ordinary Hydra script, which logs to TensorBoard. It descends a noisy bowl."""

import logging
import random

import hydra
from torch.utils.tensorboard import SummaryWriter

log = logging.getLogger(__name__)


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    rng, x, velocity = random.Random(cfg.seed), 1.0, 0.0
    log.info("starting %s", cfg.title)
    writer = SummaryWriter()
    for step in range(1, cfg.steps + 1):
        velocity = cfg.optimizer.momentum * velocity + 2 * x + rng.gauss(0, 0.01)
        x -= cfg.optimizer.lr * velocity
        writer.add_scalar("loss", x * x, step)
    writer.close()


if __name__ == "__main__":
    main()

"""An ordinary Hydra script, which logs prose. It descends a noisy bowl."""

import logging
import random

import hydra

log = logging.getLogger(__name__)


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    rng, x, velocity = random.Random(cfg.seed), 1.0, 0.0
    log.info("starting %s", cfg.title)
    for step in range(1, cfg.steps + 1):
        velocity = cfg.optimizer.momentum * velocity + 2 * x + rng.gauss(0, 0.01)
        x -= cfg.optimizer.lr * velocity
        log.info("step %d, loss %.3e", step, x * x)


if __name__ == "__main__":
    main()

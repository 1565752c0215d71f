"""Sweeps as people write them down: YAML, Python, and the files of W&B and Hydra."""

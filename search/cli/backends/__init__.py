"""Where a sweep is kept and run: this machine, Slurm, or a Ray cluster."""

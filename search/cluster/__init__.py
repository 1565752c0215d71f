"""Running sweeps on a Ray cluster, and bringing them home, through its Jobs API alone."""

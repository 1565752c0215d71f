"""The readers of a script's metrics, and a run's curve."""

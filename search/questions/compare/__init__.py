"""Which config is best, or how do they differ? This is what a sweep asks by default."""

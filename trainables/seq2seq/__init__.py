"""Sequence-to-sequence models on SCAN-like commands (Kagitha 2020)."""

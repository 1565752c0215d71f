"""Command and action sequences: the SCAN grammar, its splits, and users' files."""

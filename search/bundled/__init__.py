"""Sweep files that `gensweep run NAME` finds by name."""

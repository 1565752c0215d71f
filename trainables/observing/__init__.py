"""Observing a run: the two observers, the rules for writes, and the record of what it read.

`audit`, `rules` and the modules that those import also run inside a script's own Python. So they
need only the standard library of Python 3.8, and they import each other relatively.
"""

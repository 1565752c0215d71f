"""The hooks inside a user's Python, which see what only Python knows.

A script's Python need not have gensweep. So these modules need only the standard library of
Python 3.8, and they import each other relatively.
"""

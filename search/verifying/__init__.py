"""`gensweep verify`: replaying stored runs with today's code, and comparing their curves."""

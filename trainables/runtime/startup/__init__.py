"""What each Python process of a script's run loads as it starts.

This folder goes on the script's PYTHONPATH. So its modules import nothing of gensweep's, and work
from Python 3.8 on.
"""

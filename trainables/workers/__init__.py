"""The processes that make runs, and the transfer of their folders between machines."""

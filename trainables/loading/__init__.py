"""Finding a task, taking a snapshot of its code, and telling whether it or its data has changed.

It may import the contract, and nothing from `runtime` or the studies.
"""

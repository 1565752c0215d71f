"""What was asked: the spec, its spaces and files, and the Plan that checks it against its tasks.

It imports no other layer of `search`.
"""

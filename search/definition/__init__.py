"""What a sweep can say: its keys, its spaces, and each task with its checked values.

It imports no other layer of `search`.
"""

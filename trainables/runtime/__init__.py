"""One run, from its order to its outcome, and the processes that a worker makes it in.

It may import `loading` and the contract. Only `ray_trainable` knows Ray.
"""

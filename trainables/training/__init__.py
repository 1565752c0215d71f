"""What the built-in studies share: the training loop, devices and optimisers.

It may import the contract, and nothing from `runtime`, `loading` or the studies.
"""

"""The recurrent models' arithmetic for a CPU, as numba kernels that never touch padding.

At these sizes torch spends most of a step on padding and on dispatching small operations. Each
model also has a plain path, which a card takes, and which the tests hold the kernels to.
"""

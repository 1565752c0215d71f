"""A sweep as a Slurm job that requeues itself until it is done.

`submitting` is the login node's side, `job` the batch job's, and `nodes` starts Ray in between.
"""

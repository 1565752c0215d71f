"""The queue of runs: the budget, the reuse of finished runs, and pruning.

All of it follows from the stored runs, so it resumes by replay and needs no Ray. It may import
`questions` and the layers below that.
"""

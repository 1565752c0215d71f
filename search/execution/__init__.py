"""Running a sweep here. `loop` is one start of it, in which a Dispatcher feeds an Executor.

It may import `results` and the layers below that.
"""

"""What to run next. A Sampler picks configs, Policies pick seeds, and a Strategy joins them.

All of it follows from the plan and the stored runs, so it resumes by replay and needs no Ray. It
may import `store` and `definition`.
"""

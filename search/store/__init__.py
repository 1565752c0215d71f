"""What happened: the database and its records, their scores, and reconciling them with a plan.

It may import `definition`.
"""

"""What happened: the database and its records. It computes no statistics.

It may import `definition`.
"""

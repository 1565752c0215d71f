"""Running a sweep elsewhere: on a Ray cluster, through its Jobs API alone.

It may import `execution` and the layers below that. Running clusters and users' cluster files call
`head` and `aws_image` by name, so those two never move.
"""

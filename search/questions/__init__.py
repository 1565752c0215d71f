"""What a sweep asks. Each question is a folder that picks its runs and says what they show.

`question.py` has the interface, and `registry.py` lists the questions. The other files are
helpers that several of them use. This layer may import `store` and `definition`.
"""

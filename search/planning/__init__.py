"""From a sweep file to a Plan, and bringing a stored sweep in line with that plan.

It may import `questions` and the layers below that.
"""

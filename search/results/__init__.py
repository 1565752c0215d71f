"""What a stored sweep shows: rows, DataFrames, tables, its status and the report's inputs.

It may import `tracking` and the layers below that.
"""

"""Generators and readers of training data. Internal: reach it through a task."""

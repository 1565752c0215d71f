"""The view of the store in MLflow. Only helper processes import MLflow itself.

It may import `questions` and the layers below that.
"""

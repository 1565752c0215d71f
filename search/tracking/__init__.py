"""The view of the store in MLflow. Only helper processes import MLflow itself.

It may import `store` and `definition`.
"""

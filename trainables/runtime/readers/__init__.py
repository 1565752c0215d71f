"""Reading a script's metrics: one MetricReader for each way in which a script may log them."""

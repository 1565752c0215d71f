"""How a loss falls with one or two parameters, such as the sizes of the model and the data."""

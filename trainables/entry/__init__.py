"""How a command, a function, a class or a pickled object starts, and what identifies it."""

"""A user's Python function of one NumPy or CuPy array."""

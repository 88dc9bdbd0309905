"""NumPy over traced values."""

"""Python's syntax, objects and library calls over traced values. It knows nothing of environments."""

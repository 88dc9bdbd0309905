"""`ars.Robot`: a model file and a few NumPy methods, as an environment on stock MuJoCo."""

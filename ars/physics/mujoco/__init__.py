"""MuJoCo's step for any `MjModel` that it can model. `api.py` is the way in.

Fields and stages have MuJoCo's names, and the equations are those of the Computation chapter of its documentation.
"""

"""MuJoCo's step for any `MjModel` that it can model: soft constraints, solved to convergence by Newton's method.

The equations are those of the Computation chapter of MuJoCo's documentation.
"""

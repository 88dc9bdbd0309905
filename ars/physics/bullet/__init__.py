"""Bullet's step for one multibody above a floor: persistent contacts, and a few sweeps of projected Gauss-Seidel."""

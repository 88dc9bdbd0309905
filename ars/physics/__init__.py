"""Rigid-body dynamics over traced values, one stage in a file. `bullet/` and `mujoco/` add each one's contacts.

The names follow Featherstone, Rigid Body Dynamics Algorithms (2008). Spatial vectors have their angular part first,
and are given in the world's axes about `Pose.origin`. Everything also runs on plain floats.
"""

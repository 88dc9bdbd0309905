"""Train control policies with Augmented Random Search."""

__version__ = "0.1.0"

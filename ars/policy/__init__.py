"""A policy and its parts: normalizer, network, action mapping, spaces and files."""

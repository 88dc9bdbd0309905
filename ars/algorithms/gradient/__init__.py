"""The algorithms that follow a gradient through the policy."""

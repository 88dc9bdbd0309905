"""An ordered, fault-tolerant map over persistent workers. It knows nothing of policies or environments."""

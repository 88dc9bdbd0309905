"""Finding, building and talking to environments."""

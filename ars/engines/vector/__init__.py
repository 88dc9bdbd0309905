"""The vector engine: a user's batched simulator, with one candidate in each slot."""

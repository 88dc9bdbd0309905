"""Ways to turn jobs into episodes: the environment's own `step`, or a faster equal of it."""

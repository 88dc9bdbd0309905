"""Jobs in, episodes out."""

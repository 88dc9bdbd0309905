"""How fast whole training runs, beside its limits and its peers."""

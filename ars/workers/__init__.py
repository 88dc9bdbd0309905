"""What runs in a worker, and the crew of them that plays a batch."""

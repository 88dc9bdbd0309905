"""What runs in a worker, and the group of workers that plays a batch."""

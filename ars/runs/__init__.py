"""Storage: the run folder, its checkpoint, manifest and metrics, and reading them back."""

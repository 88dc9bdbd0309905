"""Many runs of one task: a setting over seeds, or a search for hyperparameters."""

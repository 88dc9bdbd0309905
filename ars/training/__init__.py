"""The training loop and everything around it: settings, presets, run folders, evaluation, reporting."""

"""The bottom layer: errors, messages, files, options and signals. It imports nothing else of ours."""

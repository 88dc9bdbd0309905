"""Settings, presets, config files, and which of them wins."""

"""Pictures of policies and runs: windows, videos, curves and notebook displays."""

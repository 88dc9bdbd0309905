"""What goes to an engine, and what comes back: jobs and episodes."""

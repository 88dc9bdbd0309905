"""From Python arithmetic to machine code that works on many lanes at once. It knows nothing of physics or learning."""

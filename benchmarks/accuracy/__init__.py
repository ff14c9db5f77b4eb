"""How accurate `evaluate` is. docs/accuracy.md has the protocol."""

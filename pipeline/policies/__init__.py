"""Users' policies, from files and from Python."""

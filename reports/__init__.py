"""Results in, report out."""

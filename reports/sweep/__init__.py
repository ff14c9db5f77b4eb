"""The front page of a sweep, or of several runs."""

"""Readers of users' files. No code in a file ever runs."""

"""Costly results, kept under a hash of all that decides them."""

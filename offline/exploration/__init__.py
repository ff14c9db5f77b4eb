"""Algorithms that choose which rows to collect."""

"""What `evaluate` found, as data, text and a page."""

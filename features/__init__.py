"""Feature maps, and the frozen networks that some are read from."""

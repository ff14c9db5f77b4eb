"""The estimators that train networks: the only part of `offline` that knows torch."""

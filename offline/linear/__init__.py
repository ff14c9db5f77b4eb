"""Estimators that are linear in frozen features, and what their moments say of them."""

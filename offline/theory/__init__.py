"""Finite-horizon problems whose truth is exact, and the algorithms that learn on them."""

"""Sources of rows, and mixtures of them."""

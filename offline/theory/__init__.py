"""Error amplification in finite-horizon problems whose truth is exact."""

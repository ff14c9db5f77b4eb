"""What `shiftlab inspect` shows."""

"""The page of `shiftlab theory NAME`."""

"""The sections of the experiment's report."""

"""Settings: from Hydra's overrides to checked jobs, and the functions that they name."""

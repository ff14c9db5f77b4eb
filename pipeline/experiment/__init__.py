"""The experiment, one module a stage. `stages.py` joins them."""

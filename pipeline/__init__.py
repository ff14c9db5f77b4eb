"""Everything with side effects: commands, settings, simulators, training and the store."""

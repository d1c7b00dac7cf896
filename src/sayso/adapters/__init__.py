"""Other people's agents, translated for the gate."""

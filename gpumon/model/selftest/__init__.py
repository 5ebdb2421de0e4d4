"""The records that a self-test exchanges with an agent."""

"""These modules make the changes to an environment that the user has approved."""

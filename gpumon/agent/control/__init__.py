"""These modules end a job or start a run, which the agent does only when the user has asked."""

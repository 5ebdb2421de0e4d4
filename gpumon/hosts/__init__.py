"""A host is a source of samples: an agent, a recording or a simulation."""

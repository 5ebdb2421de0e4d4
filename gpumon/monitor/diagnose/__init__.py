"""These modules ask an agent for more than its samples, and pass the answers to the analysis."""

"""These modules follow a job's metrics and a notebook's cells, between dumps of its stacks."""

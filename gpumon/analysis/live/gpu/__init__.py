"""These modules work out how much of a GPU's load belongs to a job."""

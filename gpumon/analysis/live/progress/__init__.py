"""These modules work out how far a job has got, and how fast it runs."""

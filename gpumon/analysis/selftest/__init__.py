"""This package turns an environment's facts and the live test's results into findings."""

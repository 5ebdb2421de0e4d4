"""Several pages share these widgets."""

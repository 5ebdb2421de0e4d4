"""These modules find the jobs in the process list, and measure them."""

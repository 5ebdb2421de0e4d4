"""These modules follow the user's jobs on a Slurm cluster."""

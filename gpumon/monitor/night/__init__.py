"""These modules keep the computer awake, and do what the user chose for the end of a job."""

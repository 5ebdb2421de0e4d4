"""These modules write runs to the history, and read them back for the user."""

"""These modules load, check and save the settings file."""

"""These modules hold the monitor's current knowledge of each host, and report its changes."""

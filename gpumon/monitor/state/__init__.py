"""The monitor's current knowledge of each host, and the events that report its changes."""

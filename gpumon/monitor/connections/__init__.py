"""These modules manage the monitor's connections to the hosts that it watches."""

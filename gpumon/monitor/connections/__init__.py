"""The monitor's connections to the hosts that it watches."""

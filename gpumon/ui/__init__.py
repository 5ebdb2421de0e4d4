"""The tray app is a thin layer over the monitor, and the only package that imports Qt."""

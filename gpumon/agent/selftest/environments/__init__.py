"""These modules find the user's Python environments, and start programs in them."""

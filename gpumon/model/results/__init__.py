"""These records hold the app's conclusions. An agent never uses them."""

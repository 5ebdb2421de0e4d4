"""The History page lists past runs, and shows or compares them."""

"""These modules run the self-test, and apply the fixes that the user approves."""

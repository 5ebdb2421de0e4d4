"""These modules prepare recordings and reports that are safe to share."""

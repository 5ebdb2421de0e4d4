"""The details page shows one job or one card."""

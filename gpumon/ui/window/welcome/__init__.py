"""A new user sees the Welcome page first."""

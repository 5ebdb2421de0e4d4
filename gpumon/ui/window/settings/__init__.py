"""The Settings page lets the user change every setting."""

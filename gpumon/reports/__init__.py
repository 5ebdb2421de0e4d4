"""These modules write the reports and files that leave the app, and redact them."""

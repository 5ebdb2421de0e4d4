"""These modules work with the user's desktop: its editors and its startup list."""

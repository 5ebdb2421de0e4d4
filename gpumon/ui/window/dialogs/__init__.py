"""Several pages open these dialogs."""

"""The dialogs that several pages open."""

"""The messages that pass between the app and an agent, and their JSON form."""

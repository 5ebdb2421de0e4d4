"""These modules define the messages between the app and an agent, and their JSON form."""

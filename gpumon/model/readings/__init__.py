"""The records in which an agent reports what it has read on its machine."""

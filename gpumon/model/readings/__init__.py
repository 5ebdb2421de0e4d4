"""An agent reports what it has read on its machine in these records."""

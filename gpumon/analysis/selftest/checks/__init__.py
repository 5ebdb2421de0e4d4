"""Each check takes a CheckContext and returns a Result, or None if it does not apply."""

"""The log reader finds the lines of a log that matter, and says what they mean."""

"""These modules decide what is worth telling the user, and deliver it."""

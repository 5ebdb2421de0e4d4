"""The "Read a log" page explains a log that the user pastes, drops or opens."""

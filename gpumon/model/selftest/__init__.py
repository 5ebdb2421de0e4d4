"""The app and an agent exchange these records during a self-test."""

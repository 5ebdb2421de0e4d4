"""This package is the agent's side of the self-test: it gathers facts, tests and makes fixes."""

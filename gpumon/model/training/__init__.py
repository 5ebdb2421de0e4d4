"""This package says what training code looks like. The agent and the analysis both read it."""

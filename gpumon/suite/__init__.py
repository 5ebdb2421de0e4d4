"""The suite for real cards runs real jobs under the real monitor, and checks what it says."""

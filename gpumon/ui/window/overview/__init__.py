"""The overview is the first page, and shows every machine with its jobs, cards and CPU."""

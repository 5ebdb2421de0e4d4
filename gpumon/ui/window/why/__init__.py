"""The "Why?" page says where a job's time goes."""

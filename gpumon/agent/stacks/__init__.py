"""This package looks into a running job. It only reads, and never pauses the job."""

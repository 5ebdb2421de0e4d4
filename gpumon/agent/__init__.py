"""The agent gathers readings on the job's machine, and judges nothing. It runs on Python 3.9."""

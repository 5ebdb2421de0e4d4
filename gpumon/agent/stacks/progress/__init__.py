"""This package reads how far a training loop has got, from outside the job."""

"""This package chooses the words and figures for each job, card and machine, but draws nothing."""

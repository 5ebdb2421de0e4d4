"""This package explains why a job is slow, from a profile and the GPU's load.

`breakdown` works out where the time goes, each rule in `causes` looks for one cause in that,
`grading` sets what they found against the GPU's load, and `report` puts it into words.
"""

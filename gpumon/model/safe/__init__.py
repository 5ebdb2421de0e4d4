"""This package cuts text down to the parts that are known to be safe to share.

A list of secrets would always miss some. So each module says what may stay, and drops the rest.
"""

"""Cuts text down to the parts that are known to be safe to share.

A list of secrets would always miss some. So each module here says what may stay, and all else goes.
"""

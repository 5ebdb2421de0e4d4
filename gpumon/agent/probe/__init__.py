"""The probe is the self-test's only code that runs inside the user's own environment.

It keeps to Python 3.7, the standard library and the framework under test, and imports no other part
of gpumon. It is loaded under another name, so its own imports are relative.
"""

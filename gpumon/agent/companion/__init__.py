"""The companion is a small file in a Python environment that lets gpumon read its jobs."""

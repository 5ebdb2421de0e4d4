"""These modules read NVIDIA's management library, NVML, in a process of their own."""

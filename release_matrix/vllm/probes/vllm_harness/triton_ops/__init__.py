"""Calls a release's Triton kernels through their own launchers, alike on a CPU and a GPU."""

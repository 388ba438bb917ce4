"""Runs vLLM's sparse FlashMLA layer under decode context parallelism, a process to each rank.

These modules import vLLM only inside functions, so that a process can still choose its build.
"""

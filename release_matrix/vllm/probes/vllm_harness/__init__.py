"""Runs a vLLM release's own attention code on a CPU, with only its native boundary replaced."""

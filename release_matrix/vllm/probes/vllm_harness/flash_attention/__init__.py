"""Runs one step of vLLM's FlashAttention back ends, 0.9.2 to 0.17.0, on a CPU."""

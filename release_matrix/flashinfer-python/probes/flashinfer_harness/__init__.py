"""Runs a FlashInfer build's attention, from its Python wrapper down to its kernels."""

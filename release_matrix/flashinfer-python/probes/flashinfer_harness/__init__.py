"""Runs a FlashInfer build's batch MLA on a CPU, from its Python wrapper down to its PTX."""

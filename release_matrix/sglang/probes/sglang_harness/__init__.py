"""Runs an SGLang build's chunked-prefix attention on a CPU, with FlashInfer stood in for."""

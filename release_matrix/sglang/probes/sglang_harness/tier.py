"""What differs between the two tiers: a toy layer on a CPU, and DeepSeek V3's on a GPU."""

from __future__ import annotations

import os

import torch

ON_GPU = os.environ.get("BACKPATCH_TIER") == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"
DTYPE = torch.bfloat16 if ON_GPU else torch.half
# On a GPU, one rank's heads of eight.
HEADS, LATENT, NOPE, ROPE, VALUE = (16, 512, 128, 64, 128) if ON_GPU else (2, 16, 16, 8, 16)

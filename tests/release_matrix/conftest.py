import sys
from pathlib import Path

# A probe imports its harness from the folder that it is in. These tests do the same.
sys.path.append(str(Path(__file__).parents[2] / "release_matrix" / "flashinfer-python" / "probes"))

import subprocess
import sys

# vLLM imports its Triton kernels even where Triton is not installed.
WITHOUT_TRITON = """
import sys
sys.modules["triton"] = None
from backpatch_kernels.triton_fixes import finite_maximum
"""


def test_the_device_functions_import_without_triton():
    assert subprocess.run([sys.executable, "-c", WITHOUT_TRITON], check=False).returncode == 0

"""The code and the hardware behind a result."""

import platform
import re
import subprocess
from pathlib import Path

_VECTOR_INSTRUCTIONS = ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8")


def commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    described = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, check=False
    )
    return described.stdout.strip() or "unknown"


def processor() -> str:
    """Its name, with the instructions that decide which kernels run."""
    file = Path("/proc/cpuinfo")
    text = file.read_text() if file.exists() else ""
    name = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    instructions = [each for each in _VECTOR_INSTRUCTIONS if each in text.split()]
    return ", ".join([name[1] if name else platform.machine(), *instructions])

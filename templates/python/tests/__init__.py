"""Finds the SDK, which `modhost mod build` writes to .modhost."""

import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[1]
SDK = PROJECT / ".modhost/sdk/python"

if not SDK.exists():
    subprocess.run(["modhost", "mod", "build"], cwd=PROJECT, check=True)
sys.path.insert(0, str(SDK))

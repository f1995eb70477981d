"""The GPUs that PyTorch can use on this machine."""

import subprocess
import sys
from functools import cache
from importlib.util import find_spec

_PROBE = """
import torch
print(*(torch.cuda.get_device_properties(index).uuid for index in range(torch.cuda.device_count())))
"""


@cache
def visible_gpus() -> dict[str, str]:
    """Each one's name here, by its UUID. Another process asks, so that this one loads neither PyTorch nor CUDA."""
    if not find_spec("torch"):
        return {}
    answer = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True, check=False)
    return {uuid: f"cuda:{index}" for index, uuid in enumerate(answer.stdout.split())}

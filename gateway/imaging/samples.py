"""The sample images that pydicom and pydicom-data install."""

from pathlib import Path

from pydicom.data import get_testdata_file

from gateway.errors import GatewayError

CHEST = "RG1_UNCR.dcm"
"""A frontal chest with masses in both lungs."""
LEG = "RG3_UNCR.dcm"


def sample(name: str) -> Path:
    path = get_testdata_file(name, download=False)
    if not isinstance(path, str):
        raise GatewayError(f"The sample {name} is missing. Reinstall pydicom and pydicom-data.")
    return Path(path)

"""How the gateway signs its objects. It knows its own results again by the model name."""

import socket
from typing import Any

from highdicom import ContributingEquipment
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from gateway import PRODUCT_NAME, __version__
from gateway.reports import codes

DEVICE_UID = generate_uid(entropy_srcs=[PRODUCT_NAME, socket.gethostname()])


def new_series(description: str, number: int) -> dict[str, Any]:
    """The arguments that highdicom's constructors share."""
    signature: dict[str, Any] = {
        "manufacturer": PRODUCT_NAME,
        "manufacturer_model_name": PRODUCT_NAME,
        "software_versions": __version__,
    }
    equipment = ContributingEquipment(purpose_of_reference=codes.PROCESSING_EQUIPMENT, **signature)
    return signature | {
        "series_instance_uid": generate_uid(None),
        "series_number": number,
        "series_description": description,
        "transfer_syntax_uid": ExplicitVRLittleEndian,
        "contributing_equipment": [equipment],
    }

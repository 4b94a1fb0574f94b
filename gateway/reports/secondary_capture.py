"""The overlay as an uncompressed RGB Secondary Capture, which every viewer shows."""

import re
from collections.abc import Sequence
from typing import Any

from highdicom.sc import SCImage
from pydicom import Dataset
from pydicom.uid import generate_uid

from gateway.imaging.dicom import text
from gateway.reports import wording
from gateway.reports.identity import copy_identity, reference_to
from gateway.reports.overlay import Rgb
from gateway.results import Result


def secondary_capture(
    overlay: Rgb,
    result: Result,
    source: Dataset,
    *,
    series: dict[str, Any],
    number: int,
    revision: int,
    supersedes: Sequence[str],
) -> Dataset:
    reference = reference_to(source)
    capture = SCImage(
        pixel_array=overlay,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),  # demanded here, and replaced below by what is known
        study_instance_uid=reference.StudyInstanceUID,
        sop_instance_uid=generate_uid(None),
        instance_number=number,
        **series,
    )
    copy_identity(source, capture)
    orientation = text(source, "PatientOrientation")
    known = re.fullmatch(r"[APRLHF]{1,3}\\[APRLHF]{1,3}", orientation)
    capture.PatientOrientation = orientation.split("\\") if known else []
    capture.BodyPartExamined = "CHEST"
    capture.ConversionType = "WSD"
    capture.ImageComments = "\r\n".join(wording.conclusion(result, revision))[:10240]
    replaced = f" It supersedes {', '.join(supersedes)}." if supersedes else ""
    capture.DerivationDescription = f"Overlay by {result.pack}.{replaced}"[:1024]
    capture.SourceImageSequence = [Dataset()]
    capture.SourceImageSequence[0].ReferencedSOPClassUID = reference.SOPClassUID
    capture.SourceImageSequence[0].ReferencedSOPInstanceUID = reference.SOPInstanceUID
    return capture

"""A picture file as a DICOM image, for when something must send it or refer to it."""

import hashlib
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from gateway.imaging.picture import read_picture


def picture_as_dicom(path: Path) -> Dataset:
    """The same file always gets the same UIDs."""
    pixels = read_picture(path)
    seed = hashlib.sha256(path.name.encode(errors="replace") + pixels.tobytes()).hexdigest()
    dataset = Dataset()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.SOPClassUID = SecondaryCaptureImageStorage
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(dataset, keyword, generate_uid(entropy_srcs=[seed, keyword]))
    dataset.PatientID = seed[:12]
    dataset.Modality = "OT"
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    return dataset

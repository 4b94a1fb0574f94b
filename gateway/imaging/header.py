"""The few attributes that routing, grouping and searching need."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pydicom import Dataset

from gateway import PRODUCT_NAME
from gateway.imaging.dicom import calendar_date, stated_age, text, values

HEADER_KEYWORDS = (
    *("SOPInstanceUID", "SOPClassUID", "StudyInstanceUID", "StudyDate", "AccessionNumber"),
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("PatientAge", "Modality", "BodyPartExamined", "StationName", "ManufacturerModelName"),
    *("RequestedProcedurePriority", "RequestAttributesSequence", "Rows", "ViewPosition"),
    "PresentationIntentType",
)
"""All that `Header.of` reads."""

_YEARS_PER_UNIT = {"Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}
_LATERAL_VIEWS = {"LL", "RL", "LAT", "LATERAL"}


@dataclass(frozen=True, kw_only=True)
class Header:
    """An empty string is an attribute that the object lacks. A picture file lacks them all."""

    sop_instance_uid: str = ""
    sop_class_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    patient_name: str = ""
    birth_date: str = ""
    sex: str = ""
    issuer: str = ""
    age: float | None = None
    accession: str = ""
    modality: str = ""
    body_part: str = ""
    station: str = ""
    is_stat: bool = False
    is_image: bool = True
    is_lateral: bool = False
    for_processing: bool = False
    is_own_result: bool = False
    calling_ae_title: str = ""
    called_ae_title: str = ""

    @classmethod
    def of(cls, dataset: Dataset, calling_ae_title: str = "", called_ae_title: str = "") -> Self:
        return cls(
            sop_instance_uid=text(dataset, "SOPInstanceUID"),
            sop_class_uid=text(dataset, "SOPClassUID"),
            study_uid=text(dataset, "StudyInstanceUID"),
            patient_id=text(dataset, "PatientID"),
            patient_name=text(dataset, "PatientName"),
            birth_date=str(calendar_date(dataset, "PatientBirthDate") or ""),
            sex=text(dataset, "PatientSex"),
            issuer=text(dataset, "IssuerOfPatientID"),
            age=_age(dataset),
            accession=text(dataset, "AccessionNumber"),
            modality=text(dataset, "Modality").upper(),
            body_part=text(dataset, "BodyPartExamined"),
            station=text(dataset, "StationName") or text(dataset, "ManufacturerModelName"),
            is_stat=_is_stat(dataset),
            is_image="Rows" in dataset,
            is_lateral=text(dataset, "ViewPosition").upper() in _LATERAL_VIEWS,
            for_processing=text(dataset, "PresentationIntentType").upper() == "FOR PROCESSING",
            is_own_result=text(dataset, "ManufacturerModelName") == PRODUCT_NAME,
            calling_ae_title=calling_ae_title,
            called_ae_title=called_ae_title,
        )

    @property
    def sender(self) -> str:
        """Tells apart the machines whose images one PACS passes on."""
        return " ".join(filter(None, (self.calling_ae_title, self.station, self.modality)))

    @property
    def patient(self) -> tuple[str, str, str]:
        """Equal for two objects of the same patient."""
        return self.patient_id, self.patient_name.rstrip("^= ").casefold(), self.birth_date

    @property
    def identity(self) -> tuple[str, ...]:
        """If it changes, reports that were sent name the patient wrongly."""
        return *self.patient, self.sex, self.issuer


def several_patients(headers: Iterable[Header]) -> bool:
    """An id, name or birth date differs. One that an object lacks contradicts nothing."""
    facts = zip(*(header.patient for header in headers), strict=True)
    return any(len(set(fact) - {""}) > 1 for fact in facts)


def _is_stat(dataset: Dataset) -> bool:
    requests = values(dataset, "RequestAttributesSequence")
    places = [dataset, *(item for item in requests if isinstance(item, Dataset))]
    return any(text(each, "RequestedProcedurePriority").upper() == "STAT" for each in places)


def _age(dataset: Dataset) -> float | None:
    """In years. Zero, or a birth on the day of the study, is how equipment writes "unknown"."""
    count, unit = stated_age(dataset, "PatientAge") or (0, "Y")
    if count:
        return count * _YEARS_PER_UNIT[unit]
    born, seen = calendar_date(dataset, "PatientBirthDate"), calendar_date(dataset, "StudyDate")
    if born and seen and born < seen:
        return seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
    return None

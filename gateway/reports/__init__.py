"""Turns a Result into what people see: wording, an overlay, and DICOM objects."""

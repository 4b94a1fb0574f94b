"""Turns DICOM and picture files into images that the analysis can read."""

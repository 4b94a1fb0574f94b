"""What both ends of a DICOM association need."""

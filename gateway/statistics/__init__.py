"""The statistics of diagnostic accuracy. Arrays in, figures out. Intervals are 95%."""

"""Frontal chest radiographs of adults: validate, find the lungs, score, outline and name."""

"""QA figures as tables, JSON, plots and pages."""

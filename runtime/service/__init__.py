"""The pose service: a watchdog that keeps the deadlines, and workers that run the estimators."""

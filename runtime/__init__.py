"""The estimators and the command line."""

"""The fault campaign: drives with known poses are replayed through the tracker, while one input is wrong."""

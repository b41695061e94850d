"""Follows a vehicle from its measured poses and its own sensors. Plain NumPy, so that the watchdog can run it."""

"""What is learnt of the cameras while driving: their optics, their stamps and their mounts."""

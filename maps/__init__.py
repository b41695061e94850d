"""What is known about the world, on disk, and the readers of users' files."""

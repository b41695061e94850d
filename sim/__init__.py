"""Seeded procedural streets, seen by a camera and a LiDAR from known poses."""

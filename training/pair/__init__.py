"""Trains the pair network on cached backbone features."""

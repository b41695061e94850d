"""Data preparation, training, export and quantisation of the networks."""

"""ONNX sessions, the shipped weights, and a typed wrapper for each network."""

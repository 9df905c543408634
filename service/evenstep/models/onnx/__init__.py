"""A user's ONNX file."""

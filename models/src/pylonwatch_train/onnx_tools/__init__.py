"""Export, validation, quantisation and benchmarking of ONNX models."""

"""Members as ONNX models: making, storing, checking and running them. Only ``tracing`` needs torch."""

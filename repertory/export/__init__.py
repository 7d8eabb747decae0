"""Writes trained policies as ONNX files, which run without Repertory or torch."""

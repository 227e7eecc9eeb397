"""A fitted policy as an ONNX graph, which runs without Python.

Each part of a policy has a translation here, which `tests/test_export.py` holds to the original.
"""

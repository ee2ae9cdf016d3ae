"""Detectors of ordinary pictures, from Hugging Face and from MMDetection, behind one type."""

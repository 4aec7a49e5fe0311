"""Alignment of a recording with an anatomy: fitting, validation and quality metrics."""

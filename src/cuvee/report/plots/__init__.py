"""Figures as HTML or SVG, drawn without matplotlib or OpenGL."""

"""DSS on arrays and MNE objects, and the automatic cleaning that is built on it."""

from cuvee.denoise.biases import Band, Contrast, EventAverage, Line, TrialAverage
from cuvee.denoise.cleaning import Cleaning, clean, remove_line_noise
from cuvee.denoise.estimator import Denoiser
from cuvee.denoise.event_detection import find_blinks, find_heartbeats

__all__ = [
    "Band",
    "Cleaning",
    "Contrast",
    "Denoiser",
    "EventAverage",
    "Line",
    "TrialAverage",
    "clean",
    "find_blinks",
    "find_heartbeats",
    "remove_line_noise",
]

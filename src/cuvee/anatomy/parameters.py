"""Scientific constants of the boundary-element models and of the registration to fsaverage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BEMParameters:
    """Resampling and validation of the surfaces of a boundary-element model (BEM)."""

    one_layer_vertex_count: int = 1500
    """Changes MEG topographies by a median of 0.5 % against MNE's 2,562 (docs/anatomy.md)."""
    three_layer_vertex_count: int = 1000
    """Per layer. Changes EEG topographies by a median of 2.1 %, in a tenth of the time."""
    template_vertex_count: int = 642
    """Per layer of the built-in template. Four times as many change EEG topographies by a median
    of 3 %, far less than the template's own error, and take fifteen times as long to solve."""
    template_max_skull_thickness_mm: float = 7.0
    """The template has no outer skull: it is put midway to the scalp, at most this far out."""
    min_layer_thickness_m: float = 0.001
    """Touching surfaces are separated by this much, so that they are strictly nested."""
    max_intersection_fraction: float = 0.05
    """Of the vertices. Watershed surfaces often touch locally; more indicates a failure."""
    inner_skull_radius_range_m: tuple[float, float] = (0.035, 0.11)
    """Of the median radius. Wide, since it only has to detect wrong units or a wrong surface."""
    max_outside_source_fraction: float = 0.05
    """Sources outside the inner skull are dropped; more than this indicates a wrong surface."""


@dataclass(frozen=True)
class SurfaceRegistrationParameters:
    """Registration of a cortex to fsaverage, and the kernel that morphs maps to fsaverage5."""

    neighbour_count: int = 7
    """Sources per fsaverage5 vertex: on an icosahedral grid, the nearest and its six neighbours."""
    kernel_sigma: float = 0.45
    """Of the Gaussian kernel, in source spacings. Trades blur against a blocky map."""
    kernel_cutoff: float = 2.0
    """In source spacings. A vertex without a source this near gets zero."""
    max_template_residual_mm: float = 2.0
    """A cortex with a smaller median residual from an affine image of fsaverage is the template;
    individuals differ from any such image by 5 mm or more."""
    max_template_deviation: float = 0.01
    """Per element, of the affine fit of a user's fsaverage from the identity."""
    max_individual_residual_m: float = 0.012
    """Median, from fsaverage after an affine fit. A correct registration leaves about 5 mm."""
    max_talairach_residual_ratio: float = 1.5
    """`talairach.xfm` is used if its residual is below this multiple of the affine fit's, which
    minimizes the squared residual. Trades agreement with FreeSurfer against a failed transform."""
    affine_vertex_stride: int = 16
    """Every 16th vertex suffices to fit an affine transform."""


BEM = BEMParameters()
SURFACE_REGISTRATION = SurfaceRegistrationParameters()

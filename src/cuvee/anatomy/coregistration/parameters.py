"""Scientific constants of the coregistration. docs/anatomy.md describes their effect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CoregistrationParameters:
    """Selection of the fitting method, and the quality metrics."""

    min_standard_electrode_count: int = 4
    """Needed to recognize standard positions: one more than determines a similarity transform."""
    standard_position_tolerance_m: float = 0.0005
    """Electrodes this near the standard layout were not measured. It allows for rounding."""
    standard_fiducial_tolerance_m: float = 1e-6
    """Fiducials this near the template's mark positions in MNI space. It allows for float32."""
    max_icp_error_ratio: float = 0.6
    """ICP overrules landmarks or a trans file only if it leaves less of the error than this."""
    min_icp_improvement_m: float = 0.001
    """It must also reduce the error by this much, so that digitization noise does not decide."""
    opm_standoff_m: float = 0.007
    """From the scalp to the centre of the vapour cell of an on-scalp sensor."""
    fiducial_scale_exponent: float = 0.5
    """Shrinks a template scale that rests on the fiducials alone towards 1: conventions for the
    preauricular points differ between laboratories about as much as heads do."""
    electrode_warning_distance_mm: float = 25.0
    """An electrode farther from the scalp is named in a warning; about twice the median's limit."""
    scalp_sample_count: int = 2500
    """Scalp vertices kept for the figure and the head radius. Trades detail against file size."""
    seed: int = 0
    """Of the random choice of those vertices."""


@dataclass(frozen=True)
class ICPParameters:
    """Robust point-to-plane iterative closest point (ICP) fit to the scalp."""

    iteration_count: int = 40
    """Fixed, without a stopping rule. Trades convergence from a poor start against time."""
    max_effective_point_count: int = 30
    """Neighbouring points have correlated errors, so more points do not add weight."""
    mad_to_sigma: float = 1.48
    """The ratio of a normal distribution's standard deviation to its median absolute deviation."""
    min_measured_sigma_m: float = 0.001
    """The floor of the residual scale on a measured scalp; it bounds the weight of the points."""
    min_template_sigma_m: float = 0.003
    """The same on the template's scalp, whose shape differs from the subject's."""
    outlier_scale_sigmas: float = 3.0
    """A residual of this many standard deviations halves the weight of its point."""
    fiducial_sigmas_m: tuple[float, float, float] = (0.012, 0.006, 0.012)
    """Of LPA, nasion and RPA. Conventions for the preauricular points differ between labs."""
    hair_thickness_m: float = 0.003
    """The typical offset of digitized points from the scalp, due to hair and a cap."""


@dataclass(frozen=True)
class CoregistrationLimits:
    """Limits that reject a coregistration. Each trades false rejections against wrong maps."""

    head_radius_range_mm: tuple[float, float] = (50.0, 130.0)
    """Of a sphere fitted to the head shape. Detects wrong units."""
    head_scale_range: tuple[float, float] = (0.7, 1.25)
    """Relative to the template: from a toddler's head to the largest adult's."""
    min_fiducial_area_ratio: float = 0.15
    """The area of the fiducial triangle over its longest side squared; a head's is about 0.3."""
    vertical_extent_quantiles: tuple[float, float] = (0.05, 0.95)
    """The bottom and top of the head shape, robust to outliers. Detects an inverted z axis."""
    max_fiducial_error_mm: float = 30.0
    """Mean, from the anatomy's fiducials, which are mostly estimated from the template's."""
    max_landmark_error_mm: float = 15.0
    """Of each T1w landmark, from a measured scalp or from its digitized fiducial."""
    max_landmark_template_distance_mm: float = 25.0
    """Of each T1w landmark from the template's scalp, which only approximates the subject's."""
    max_scalp_distance_mm: float = 12.0
    """Median, from the digitized points to the scalp."""
    max_measured_scalp_distance_mm: float = 8.0
    """The same for MEG on a measured scalp, where both points and surface are the subject's."""
    max_trans_displacement_mm: float = 10.0
    """Median, from a trans file to an ICP fit that meets the improvement criteria."""
    max_standard_electrode_error_mm: float = 25.0
    """Median, from the standard positions of 10-05 names. Detects a rotated or mirrored cap."""
    max_meg_distance_mm: float = 70.0
    """Median, from the MEG sensors to the scalp. Detects a wrong `dev_head_t`."""
    max_measured_meg_depth_mm: float = 5.0
    """Of any MEG sensor inside a measured scalp. On-scalp sensors need this tolerance."""
    max_template_meg_depth_mm: float = 10.0
    """The same inside the template's scalp, which only approximates the subject's."""


COREGISTRATION = CoregistrationParameters()
ICP = ICPParameters()
COREGISTRATION_LIMITS = CoregistrationLimits()

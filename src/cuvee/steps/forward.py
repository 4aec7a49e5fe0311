"""Coregister a recording with its anatomy, and compute the lead field of every channel."""

from dataclasses import asdict
from pathlib import Path

import mne

from cuvee.anatomy.coregistration.digitization import HEAD_SHAPE, Digitization
from cuvee.anatomy.coregistration.fit import fit_coregistration
from cuvee.anatomy.coregistration.parameters import COREGISTRATION, COREGISTRATION_LIMITS, ICP
from cuvee.anatomy.coregistration.quality import collect_figure_points, measure_quality
from cuvee.anatomy.forward import count_excluded_sources, make_forward
from cuvee.anatomy.parameters import BEM, SURFACE_REGISTRATION
from cuvee.anatomy.scalp import Scalp
from cuvee.bids.coregistration import CoregistrationSource, CoregistrationSpec
from cuvee.derivatives.schemas.anatomy_sidecars import ForwardSidecar
from cuvee.derivatives.schemas.base import serialize_parameters


def run(
    raw: Path,
    src: Path,
    scalp: Path,
    bems: list[Path],
    forward: Path,
    trans: Path,
    coregistration: Path,
    sidecar: Path,
    anatomy_description: str,
    is_individual: bool,
    session: str | None,
    coregistration_source: str,
    coregistration_files: list[str],
    error_message: str | None,
) -> None:
    """Write the forward model. `bems` lists the available BEM solutions, fewest layers first."""
    files = tuple(map(Path, coregistration_files))
    spec = CoregistrationSpec(
        CoregistrationSource(coregistration_source), files, error_message, is_individual, session
    )
    info, scalp_surface = mne.io.read_info(raw), Scalp.load(scalp)
    fit = fit_coregistration(info, scalp_surface, spec)
    digitization = Digitization.from_info(info)
    source_space = mne.read_source_spaces(src)
    bem = mne.read_bem_solution(bems[-1 if digitization.electrodes else 0])
    forward_model = make_forward(info, fit, source_space, bem)

    mne.write_forward_solution(forward, forward_model)
    mne.write_trans(trans, fit.trans)
    collect_figure_points(digitization, scalp_surface, fit).save(coregistration)
    is_scaled = not is_individual and spec.source is not CoregistrationSource.TRANS_FILE
    ForwardSidecar(
        anatomy_description=f"{anatomy_description}, scaled to the head"
        if is_scaled
        else anatomy_description,
        individual_anatomy=is_individual,
        template_scale=fit.scale,
        electrode_scale=fit.electrode_scale,
        coregistration_method=fit.method,
        coregistration_file=coregistration_files[0] if coregistration_files else None,
        **asdict(measure_quality(digitization, scalp_surface, fit)),
        bem_layer_count=len(bem["surfs"]),
        source_count=forward_model["nsource"],
        excluded_source_count=count_excluded_sources(forward_model, source_space),
        # The anatomy, template and bem steps have no sidecar, so this one records their constants.
        parameters=serialize_parameters(
            HEAD_SHAPE, COREGISTRATION, ICP, COREGISTRATION_LIMITS, BEM, SURFACE_REGISTRATION
        ),
    ).save(sidecar)

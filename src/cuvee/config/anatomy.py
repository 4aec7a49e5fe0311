"""Settings of the head model."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from cuvee.config.section import AbsolutePath, Positive, Section, wrap_in_list
from cuvee.constants import CONDUCTIVITY


def _validate_annotation(text: str) -> str:
    """Accept a name, or a file on fsaverage whose other hemisphere lies beside it."""
    if re.fullmatch(r"\w[\w.+-]*", text) and not text.endswith(".annot"):
        return text
    path = Path(text).expanduser().absolute()
    left, right = (path.with_name(hemi + path.name[2:]) for hemi in ("lh", "rh"))
    if not (re.fullmatch(r"[lr]h\..+\.annot", path.name) and left.is_file() and right.is_file()):
        raise ValueError(
            f"the annotation '{text}' is neither a name, such as aparc.a2009s, nor one of a pair "
            "of files lh.NAME.annot and rh.NAME.annot that exist"
        )
    return str(left)


class AnatomyConfig(Section):
    subjects_dir: AbsolutePath | None = None
    """FreeSurfer's subjects. Default: `<bids_root>/derivatives/freesurfer`, else the template."""
    trans_dir: AbsolutePath | None = None
    """A directory of `sub-XX[_ses-Y]..._trans.fif` files, which override any coregistration."""
    spacing: Literal["ico3", "oct5", "ico4", "oct6", "ico5"] = "ico4"
    """The sources: ico3, oct5, ico4, oct6 or ico5 (642 to 10,242 in each hemisphere)."""
    conductivity: tuple[Positive, Positive, Positive] = CONDUCTIVITY
    """S/m of the brain, the skull and the scalp. MEG alone does not depend on them."""
    annotations: Annotated[
        list[Annotated[str, AfterValidator(_validate_annotation)]], BeforeValidator(wrap_in_list)
    ] = []
    """More parcellations for region time courses: names, or `lh.NAME.annot` files on fsaverage."""

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        for key, directory in {
            "subjects_dir": self.subjects_dir,
            "trans_dir": self.trans_dir,
        }.items():
            if directory and not directory.is_dir():
                raise ValueError(f"{key} {directory} is not a directory")
        brain, skull, scalp = self.conductivity
        if skull > min(brain, scalp) or max(brain, scalp) > 3:
            raise ValueError("conductivity is that of the brain, the skull and the scalp, in S/m")
        return self

"""The table of an analysis's trials: each one's row of events.tsv, as `Epochs.metadata`."""

from contextlib import suppress

import mne
import pandas as pd

from cuvee.bids.tables import is_missing
from cuvee.config import Analysis
from cuvee.io.annotations import get_event_rows
from cuvee.preprocessing.epoch_data import AGAINST, CONDITION


def build_trial_table(raw: mne.io.BaseRaw, epochs: mne.Epochs, analysis: Analysis) -> pd.DataFrame:
    """Return a row for each of `epochs`, which were extracted from `raw` for `analysis`.

    Missing cells are NaN, and a column is numeric if all its other cells are numbers. `onset`
    is that of events.tsv: in seconds from the start of its run, without `events.delay`.
    """
    selections = {CONDITION: analysis, AGAINST: analysis.resolved_against or analysis}
    rows_by_code = {
        code: get_event_rows(raw, selections[name].condition, analysis.exact)
        for name, code in epochs.event_id.items()
    }
    rows = (
        rows_by_code[code][sample - raw.first_samp] for sample, _, code in epochs.events.tolist()
    )
    table = pd.DataFrame(
        [{key: None if is_missing(cell) else cell for key, cell in row.items()} for row in rows]
    )
    for column in table:
        with suppress(ValueError):
            table[column] = pd.to_numeric(table[column])
    return table

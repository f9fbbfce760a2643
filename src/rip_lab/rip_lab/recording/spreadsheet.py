"""A recording's ticks as a CSV file."""

import logging
from functools import partial
from pathlib import Path

import numpy as np

from rip_common.files import replacing
from rip_lab.recording.contents import Recording
from rip_lab.workers import side_by_side

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 20_000
_SPREADSHEET_ROWS = 2**20 - 1


def write_csv(recording: Recording, path: Path) -> None:
    """It holds only numbers and rip's own words, so no cell can be a formula or needs quotes."""
    count, header = len(recording.ticks), recording.to_dataframe(slice(0)).columns
    jobs = [partial(_lines, recording, first) for first in range(0, count, _ROWS_AT_ONCE)]
    with side_by_side(jobs) as parts, replacing(path) as file:
        file.write(f"{','.join(header)}\n".encode())
        file.writelines(parts)
    if count > _SPREADSHEET_ROWS:
        log.warning(f"Spreadsheets show only the first {_SPREADSHEET_ROWS:,} of {count:,} rows.")


def _lines(recording: Recording, first: int) -> bytes:
    """Most cells repeat others, so each value is spelt out once, which pandas does not do."""
    import pandas as pd

    table = recording.to_dataframe(slice(first, first + _ROWS_AT_ONCE))
    cells = np.empty(table.shape, object)
    for dtype in set(table.dtypes):
        columns = [each == dtype for each in table.dtypes]
        values = table.loc[:, columns].to_numpy()
        if values.dtype.kind == "f":
            values = values + 0  # or 0.0 could be spelt as the -0.0 that equals it
        codes, distinct = pd.factorize(values.ravel())
        words = np.array([*distinct.astype(str).tolist(), ""], object)  # NaN has the code -1
        cells[:, columns] = words[codes].reshape(values.shape)
    return "".join([",".join(row) + "\n" for row in cells.tolist()]).encode()

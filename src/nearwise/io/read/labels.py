"""A column of labels, which are text as typed unless nothing is lost by taking them for numbers."""

import numpy as np
import pandas as pd

from nearwise.encode.tables.columns import ColumnReader, na_is_a_code
from nearwise.encode.tables.spelling import MISSING, SPREADSHEET_ERROR, name_key


def as_labels(reader: ColumnReader, name: str, *, keep_case: bool) -> pd.Series:
    """Numbers, or else text with stray spaces and case removed."""
    cells = reader.cells(name)
    codes, distinct = pd.factorize(cells)
    text = [" ".join(str(cell).split()) for cell in distinct]
    marks = MISSING.difference(reader.marks(name, "not_missing"), ["na"] * na_is_a_code(cells))
    is_mark = [
        key in marks or bool(SPREADSHEET_ERROR.fullmatch(key)) for key in map(name_key, text)
    ]
    codes = np.where(np.append(is_mark, True)[codes], -1, codes)
    parsed, is_filled = reader.parsed(name), codes >= 0
    values = parsed.under(parsed.decimal or reader.decimal)
    if parsed.unit in (None, "%") and (np.abs(values[is_filled]) <= 2**53).all():
        # 7 and 7.0 are one label, but 007 and 7 are two, and so are 1.1 and 1.10.
        spellings = {
            cell.casefold().removesuffix(".0").removesuffix(",0")
            for cell in np.array(text, object)[np.unique(codes[is_filled])]
        }
        if len(spellings) <= len(np.unique(values[is_filled])):
            return pd.Series(np.where(is_filled, values, np.nan), cells.index)
    keys = text if keep_case else map(name_key, text)
    return pd.Series(np.array([*keys, None], object)[codes], cells.index, dtype="string")

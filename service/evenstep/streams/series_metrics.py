"""A stream's series as Prometheus sees them: the same names and labels in a scrape, a remote write and an alert."""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from numpy.typing import NDArray

from evenstep.formats.labelled_ids import OUTPUT_PREFIX, labelled_id, split_id
from evenstep.streams.event import Rows

LABEL_NAME: Final = r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*"
"""What every version of Prometheus and Alertmanager takes."""
OWN_LABELS: Final = ("alertname", "column", "metric", "reason", "series", "stream")
"""Evenstep sets these. A series' label of the same name gets `exported_` before it, as Prometheus would give it."""

_is_label_name = re.compile(LABEL_NAME).fullmatch
_clashes = re.compile(rf"(?:exported_)*(?:{'|'.join(OWN_LABELS)})").fullmatch
_replace_marks = re.compile(r"[^a-zA-Z0-9_]").sub
_SCORED_HELP = {
    "score": "The cell's anomaly score.",
    "expected": "The value that was predicted for the cell.",
    "lower": "Below this, the cell is a spike.",
    "upper": "Above this, the cell is a spike.",
    "anomaly": "1 if a fault starts at the cell.",
}


class Family(NamedTuple):
    """One metric, and by the value of its `column` label, a number for each row. NaN is no sample."""

    name: str
    help: str
    columns: dict[str, NDArray[Any]]


def families(rows: Rows) -> Iterator[Family]:
    """Features, and the outputs of a user's model, count as values."""
    columns = {name: column for name, column in rows.table.columns.items() if column.dtype.kind in "fiub"}
    for name in rows.values:
        columns.pop(f"{name}_imputed", None)
    if rows.is_scored:
        for suffix, text in _SCORED_HELP.items():
            found = {name: columns.pop(f"{name}_{suffix}") for name in rows.values if f"{name}_{suffix}" in columns}
            yield Family(OUTPUT_PREFIX + suffix, text, found)
    yield Family(OUTPUT_PREFIX + "value", "The cell's value.", columns)


def series_labels(series: str) -> dict[str, str]:
    """No two ids give the same labels: where an id's own labels would not spell it exactly, `series` holds it whole."""
    if not (parts := split_id(series)):
        return {"id": series}
    name, own = parts
    labels = {"metric": name} if name else {}
    for label, value in own:
        if value:
            labels.setdefault(_usable_name(label), value)
    is_exact = (
        len(labels) == len(own) + bool(name)
        and all(_is_label_name(label) for label, _ in own)
        and labelled_id(name, own) == series
        and list(labels) != ["id"]
    )
    return labels if is_exact else labels | {"series": series}


def _usable_name(label: str) -> str:
    label = _replace_marks("_", label)
    return f"exported_{label}" if _clashes(label) or not _is_label_name(label) else label

"""What one release's manual names. A released name is never changed or removed here."""

from dataclasses import dataclass, field
from typing import NamedTuple

READINGS = "id,time,x\na,2026-02-02T00:00:00Z,1\na,2026-02-02T00:00:40Z,3\na,2026-02-02T00:03:00Z,8\n"


class Example(NamedTuple):
    """Some options, and the values that they give in one column of the result: None if it must be absent."""

    options: dict
    column: str
    values: list
    pipeline: str = "preprocess"
    csv: str = READINGS


@dataclass(frozen=True)
class Release:
    """The names that one release added. Each test runs on every release, so a release lists only its own."""

    version: str
    signatures: dict = field(default_factory=dict)
    """By dotted name under `evenstep`: the parameters, as Python source."""
    errors: dict = field(default_factory=dict)
    """By class: its bases other than EvenstepError, and its HTTP status."""
    examples: list = field(default_factory=list)
    settings: dict = field(default_factory=dict)
    """By name: a valid value. Each is a flag, a variable and a `[server]` key."""
    pipelines: str = ""
    """TOML that the shared service runs."""
    pipeline_examples: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    """By name: the text of each file beside the config."""
    optional_models: dict = field(default_factory=dict)
    """By the module that it needs: a model's table."""
    routes: dict = field(default_factory=dict)
    """By GET path: the keys of its JSON reply."""
    open_routes: tuple = ()
    """GET paths that need no key."""
    reply_headers: tuple = ()
    metrics: dict = field(default_factory=dict)
    """By name: the type and the label names."""
    gpu_metrics: dict = field(default_factory=dict)
    label_values: dict = field(default_factory=dict)
    file_endings: tuple = ()
    """Of files that `evenstep run` can write and then read."""
    load_tests: tuple = ()
    """Command lines that follow `python -m`."""

"""Everything that a release's manual names goes on working. For a new release, add a module like `v0_1` here."""

from tests.compatibility import v0_1

RELEASES = [v0_1.RELEASE]
KEY = "compatible"


def from_every_release(field):
    """A field's entries over all releases, for `pytest.mark.parametrize`. A dict gives its items."""
    groups = (getattr(release, field) for release in RELEASES)
    return [entry for group in groups for entry in (group.items() if isinstance(group, dict) else group)]

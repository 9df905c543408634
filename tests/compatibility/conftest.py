import pytest

from loadtest.support.service import Service
from tests.compatibility import KEY, RELEASES, from_every_release


@pytest.fixture(scope="package")
def config(tmp_path_factory):
    """Every setting as a `[server]` key, and every release's pipelines."""
    folder = tmp_path_factory.mktemp("compatibility")
    for name, text in from_every_release("files"):
        (folder / name).write_text(text)
    server = "".join(f"{name} = {value!r}\n" for name, value in from_every_release("settings"))
    pipelines = "".join(release.pipelines for release in RELEASES)
    path = folder / "config.toml"
    path.write_text(f"[server]\nhost = '127.0.0.1'\n{server}{pipelines}")
    return path


@pytest.fixture(scope="package")
def configured(config):
    """A service that is given every setting as a flag too. Its `client` sends the key."""
    variables = {"EVENSTEP_API_KEYS": f"other,{KEY}", "EVENSTEP_CONFIG": str(config)}
    with Service(variables, host="127.0.0.1", **dict(from_every_release("settings"))) as running:
        running.client.headers["Authorization"] = f"Bearer {KEY}"
        yield running

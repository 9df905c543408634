"""`--watch`: reloading when the config or a model's file has changed.

It polls, since change notifications miss network file systems and the links that Kubernetes swaps in a ConfigMap.
"""

import asyncio
from typing import NoReturn

from evenstep.supervisor.reloader import Reloader, current_digests

_INTERVAL_S = 1.0


async def watch_files(reloader: Reloader) -> NoReturn:
    """A change counts once it has lasted for an interval, so that a file is not read while it is being written."""
    earlier = reloader.digests
    requested = None
    while True:
        await asyncio.sleep(_INTERVAL_S)
        digests = await asyncio.to_thread(current_digests, reloader.digests)
        if digests == reloader.digests:
            requested = None
        elif digests == earlier and digests != requested:
            requested = digests
            reloader.request("watch")
        earlier = digests

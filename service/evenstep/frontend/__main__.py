"""A front-end process."""

import os
import sys


class _NoPandas:
    """pyarrow imports pandas wherever it is installed, which would add half again to this process's memory."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("a front end does without pandas", name=name)


def main() -> None:
    sys.meta_path.insert(0, _NoPandas())

    import uvloop

    from evenstep.frontend.server import serve
    from evenstep.ipc.child import start_child

    async def serve_and_exit() -> None:
        await serve(spec)
        os._exit(0)  # without waiting for threads that decode for clients who have gone

    spec = start_child("front-end")
    uvloop.run(serve_and_exit())


if __name__ == "__main__":
    main()

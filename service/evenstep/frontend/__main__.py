"""A front-end process."""

from evenstep.ipc.child import run_without_pandas

if __name__ == "__main__":
    run_without_pandas("front-end", "evenstep.frontend.server")

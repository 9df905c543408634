"""Writes `formats/N`, a small folder in today's format. Run it once for each new format, and never for an old one."""

import asyncio
from pathlib import Path

import numpy as np

from evenstep.streams import calls
from evenstep.streams.store.database import FORMAT_VERSION
from tests.streams.in_process import MINUTE, InProcess, minutes, readings_of

FORMATS = Path(__file__).with_name("formats")
OPTIONS = {"step": "1min", "season": "1", "tz": "Europe/Berlin", "forget_after": "off"}
IDS = ["boiler", 'flow{site="Zürich"}']
STORED = 400


def readings(first, stop):
    """The boiler has a spike at 250 and a shift from 390. The flow's second column has a gap."""
    cells = np.arange(first, stop)
    noise = (cells * cells * 7919 % 1009) / 1000
    boiler = [20 + noise + 30 * (cells == 250) + 10 * (cells >= 390), 5 - noise]
    flow = [noise, np.where(cells // 10 == 12, np.nan, 2 * noise)]
    return readings_of({IDS[0]: minutes(boiler, first), IDS[1]: minutes(flow, first)}, ("heat", "load"))


async def main():
    folder = FORMATS / str(FORMAT_VERSION)
    folder.mkdir(parents=True)
    async with InProcess(folder) as streams:
        await streams.create(**OPTIONS)
        await streams.streams.answer(calls.Create("empty", {"pipeline": "preprocess", "step": "1d"}))
        await streams.append(readings(0, 300))
        await streams.fold()
        await streams.append(readings(300, STORED), ended=[IDS[0]])
        await streams.pass_time(10 * MINUTE)


if __name__ == "__main__":
    asyncio.run(main())

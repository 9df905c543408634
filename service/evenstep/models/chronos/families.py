"""The families of Chronos checkpoints that can be served."""

from enum import IntEnum

Family = IntEnum("Family", "BOLT CHRONOS_2 CHRONOS_3")
FAMILY_NAMES = {Family.BOLT: "Chronos-Bolt", Family.CHRONOS_2: "Chronos-2", Family.CHRONOS_3: "Chronos-3"}

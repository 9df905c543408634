"""Times that are given from the present: `now`, `now-15min` and `now+1h`."""

import re

from evenstep.core.steps import MONTHS, parse_step
from evenstep.errors import InvalidInputError, quote

# A plus sign arrives as a space unless the sender escaped it.
_RELATIVE = re.compile(r"now(?:(?: *([+-]) *| +)(\d.*))?", re.IGNORECASE | re.ASCII)


def is_relative(text: str) -> bool:
    return text.lstrip()[:3].lower() == "now"


def offset_from_now(name: str, text: str) -> int:
    """In nanoseconds. A day is 24 hours, whatever the zone's clock does."""
    match = _RELATIVE.fullmatch(text.strip())
    if match is None:
        raise _refusal(name, text, "write now, or now and a duration, such as now-15min or now+1h")
    sign, duration = match.groups()
    if duration is None:
        return 0
    try:
        step = parse_step(duration)
    except ValueError:
        raise _refusal(name, text, "write one duration of up to 10 years, such as 30s, 90min, 1h, 7d or 2w") from None
    if step.unit >= MONTHS:
        raise _refusal(name, text, "months, years and business days differ in length, so give days, such as now-30d")
    return -step.length if sign == "-" else step.length


def _refusal(name: str, text: str, cause: str) -> InvalidInputError:
    detail = f"option {quote(name)}: {quote(text)} is not a time; {cause}"
    return InvalidInputError(detail, code="invalid_option", option=name)

"""Truth tables written as digits, with the last row first."""

import re


def as_binary(text: str) -> str | None:
    """One binary digit for each row, from binary or `0x` hexadecimal text; None for other text."""
    digits = text.strip().lower()
    if re.fullmatch("0x[0-9a-f]+", digits):
        return f"{int(digits, 16):0{4 * (len(digits) - 2)}b}"
    return digits if re.fullmatch("[01]+", digits) else None

"""Truth tables written as digits."""

import pytest

import jaxfourier as jf

MAJORITY = {(0,): 0.5, (1,): 0.5, (2,): 0.5, (0, 1, 2): -0.5}


@pytest.mark.parametrize(
    ("text", "n", "terms"),
    [
        ("11101000", 3, MAJORITY),
        ("0xe8", 3, MAJORITY),
        (" 0XE8\r\n", 3, MAJORITY),
        ("1010", 2, {(0,): 1.0}),
        ("0x0f", 3, {(2,): -1.0}),
        ("0x00ff", 4, {(3,): -1.0}),
    ],
)
def test_digits_give_the_last_row_first(text, n, terms):
    assert jf.exact_spectrum(jf.from_table(text), n).to_dict() == terms


@pytest.mark.parametrize(
    ("text", "message"),
    [("e8", "or 0x and"), ("", "binary digits"), ("0x", "binary digits"), ("101", r"2\^n rows")],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        jf.from_table(text)

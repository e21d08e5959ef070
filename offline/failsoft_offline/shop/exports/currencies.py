"""Whether two ways of naming a currency can mean the same one."""

import re

_CODES = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN BRL ARS CLP COP UYU",
    "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD",
    "S$": "SGD", "HK$": "HKD", "NT$": "TWD", "MX$": "MXN", "R$": "BRL",
    "€": "EUR", "EURO": "EUR", "EUROS": "EUR", "£": "GBP EGP", "FR": "CHF",
    "KR": "SEK NOK DKK ISK", "ZŁ": "PLN", "KČ": "CZK", "FT": "HUF", "LEI": "RON",
    "¥": "JPY CNY", "円": "JPY", "元": "CNY TWD", "₩": "KRW", "฿": "THB", "₫": "VND", "₱": "PHP",
    "₹": "INR", "RS": "INR PKR LKR NPR", "RP": "IDR", "RM": "MYR", "R": "ZAR", "₦": "NGN",
    "₺": "TRY", "TL": "TRY", "₽": "RUB", "₴": "UAH", "₪": "ILS",
}  # fmt: skip
_KNOWN = {*_CODES, *" ".join(_CODES.values()).split()}
_LAST_WORD = re.compile(r"[ _(\[]([^ _()\[\]]+)[)\]]?$")


def codes(name: str) -> set[str]:
    """Return the ISO codes that a code or a sign can stand for."""
    name = name.upper().rstrip(".")
    return set(_CODES.get(name, name).split())


def in_header(header: str) -> str | None:
    """Return the currency that ends a header, as in `Amount (EUR)`."""
    word = _LAST_WORD.search(header)
    return word[1] if word and word[1].upper() in _KNOWN else None

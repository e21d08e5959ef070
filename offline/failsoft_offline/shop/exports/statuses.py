"""What an order's status means for its lines."""

import re
from collections.abc import Mapping
from typing import Literal

from failsoft_offline.shop.exports.headers import folded, words
from failsoft_offline.shop.exports.options import StatusChoice

Treatment = Literal["purchase", "return", "left out"]
Meaning = Treatment | Literal["paid", "awaiting payment"]
Choices = Mapping[str, StatusChoice]
"""What the user has said, by each value's `key`."""

SEPARATOR = " / "
"""Between an order's status and its payment's, where an export has both."""
ANY = "*"
STATUS_ROLES = ("status", "payment")
FLAG_ROLES: dict[str, Treatment] = {"cancelled": "left out", "returned": "return"}
"""The columns that say yes or no, and what a yes means."""

_CHOSEN: dict[StatusChoice, Treatment] = {
    "purchase": "purchase",
    "ignore": "left out",
    "refund": "return",
}
_YES = re.compile(r"y|yes|ja|oui|t|true|wahr|vrai|x|.*[1-9].*")
"""A date is a yes too."""
_NO = re.compile(r"n|no|nein|non|f|false|falsch|faux|0[0 :.,/tz+-]*")
_CANCELLED = re.compile(
    r"\b(cancell?ed|cancell?ation|void(ed)?|fail(ed|ure)|unpaid|not paid|declined|denied|rejected"
    r"|expired|blocked|abandoned|draft|trash|deleted|uncollectible|payment error|suspected fraud"
    r"|^fraud$|storniert|abgebrochen|fehlgeschlagen|nicht bezahlt"
    r"|annulee?|echouee?|non payee?|erreur de paiement)\b"
)
_AWAITING_PAYMENT = re.compile(
    r"(wc )?(pending|on hold|holded|incomplete|uncaptured|requires \w+( \w+)?|pending paypal"
    r"|(pending|awaiting)( \w+)* payment|payment (pending|due|review)|zahlung ausstehend"
    r"|en attente( d[eu] (paiement|virement).*)?)"
)
_PAID = re.compile(r"paid|succeeded|successful|captured|settled|bezahlt|payee?|paiement accepte")
_RETURNED = re.compile(
    r"\b(refund(ed)?|return(ed)?|reversed|charged? ?back|(ruck)?erstattet|remboursee?)\b"
)
_PARTIAL_OR_NEGATED = re.compile(
    r"\b(part\w*|teilweise|not(?! paid)|nicht(?! bezahlt)|non(?! paye)|no|request\w*)\b"
)
# The refund or cancellation failed, so the order still counts.
_FAILED_REVERSAL = re.compile(
    r"\b(refund|return|cancell?ation|(ruck)?erstattung|retoure?|remboursement) (was )?"
    r"(fail(ed|ure)|declined|denied|rejected|expired|cancell?ed|voided"
    r"|storniert|abgebrochen|fehlgeschlagen|annule|echoue)\b"
    r"|(?<!order )(?<!payment )\b(failed|declined|denied|rejected) (refund|return)$"
    r"|\b(paypal )?cancell?ed reversal\b|\bchargeback (won|reversed|reversal)\b"
)
REVERSAL_STEM = r"(cancel+|an+ul+|stornier|void|refund|erstatt|re?embo(l|ur)s)"
_CLEAR_REVERSAL = re.compile(rf"{REVERSAL_STEM}(ed|ee?|e?t|[ai][dt][oa])")
_REVERSAL = r"(refund|return|cancel|charge ?back|(ruck)?erstatt|rembours|storn|annul)\w*"
_PARTLY = r"(part(ly|ial\w*|iel\w*)?|teilweise)"
_STILL_COUNTS = re.compile(
    rf"\b({_PARTLY}|not|nicht|non|no) {_REVERSAL}|\b{_REVERSAL} ({_PARTLY}|request\w*)\b"
)
_SALE = re.compile(
    rf"\b({_PAID.pattern}|success|ok|done|complete|completed|closed|finished|sale|sold|purchased?"
    r"|new|open|placed|confirmed|approved|accepted|authori[sz]ed|invoiced|received|processing"
    r"|processed|in progress|packed|ready|(un)?shipped|shipping|shipment|dispatched|sent|in transit"
    r"|delivered|delivery|(un)?fulfilled|fulfill?ment|pickup|picked up|collected|fraud check passed"
    r"|abgeschlossen|versendet|versandt|geliefert|in bearbeitung|terminee?|livree?|expediee?"
    r"|en cours( de preparation)?|en attente de reapprovisionnement)\b"
)
_FILLER = re.compile(rf"\b(wc|order|payment|awaiting|pending|out|for|and|fully|{_PARTLY})\b")


def key(value: str) -> str:
    """Normalize a status, so that `On_Hold` is `on hold`."""
    return " ".join(folded(value).replace("_", " ").split()) or value


def meaning(role: str, cell: str, choices: Choices) -> Meaning | None:
    """Return what one cell says about its order, or None if that is not known."""
    value = key(cell)
    # Before the choices, because a status `1` says nothing about a flag `1`.
    if role in FLAG_ROLES and says_no(cell):
        return "purchase"
    if role in FLAG_ROLES and _YES.fullmatch(value):
        return FLAG_ROLES[role]
    known = _known(cell)
    if role in FLAG_ROLES and known != FLAG_ROLES[role] and not _STILL_COUNTS.search(value):
        known = None  # Under `Cancelled`, the word `confirmed` is no sale.
    if known and value not in choices:
        return known
    if choice := choices.get(value, choices.get(ANY)):
        return "paid" if (role, choice) == ("payment", "purchase") else _CHOSEN[choice]
    return None


def combined(cells: Mapping[str, str], choices: Choices) -> Treatment | None:
    """What a line's cells, by role, say together. None if an unknown one could change that."""
    return _strongest({meaning(role, cell, choices) for role, cell in cells.items()})


def label(cells: Mapping[str, str], choices: Choices) -> str | None:
    """The line's status for the report. A flag that says yes appears as its role."""
    shown = []
    for role, cell in cells.items():
        if role not in FLAG_ROLES:
            shown.append(cell)
        elif (said := meaning(role, cell, choices)) in FLAG_ROLES.values():
            shown.append(role if said == FLAG_ROLES[role] else cell)
    return SEPARATOR.join(shown) or None


def says_no(cell: str) -> bool:
    return bool(_NO.fullmatch(key(cell)))


def flag_role(header: str) -> str | None:
    """The role of a column that is named after a status, such as `is_refunded`."""
    name = re.sub(r"^((is|was|has|order) )+| flag$", "", words(header))
    if name in ("return", "draft", "blocked", "expired"):  # Often about a product or a customer.
        return None
    if _RETURNED.fullmatch(name):
        return "returned"
    return "cancelled" if _CANCELLED.fullmatch(name) else None


def is_reversal(cell: str) -> bool:
    """Whether a cell means cancelled or refunded under any header. `Draft` may be a product."""
    return bool(_CLEAR_REVERSAL.fullmatch(words(cell)))


def _strongest(meanings: set[Meaning | None]) -> Treatment | None:
    if "left out" in meanings:
        return "left out"
    if None in meanings:
        return None
    if "return" in meanings:
        return "return"
    return "left out" if "awaiting payment" in meanings and "paid" not in meanings else "purchase"


def _known(cell: str) -> Meaning | None:
    if SEPARATOR in cell:
        return _strongest({_known(part) for part in cell.split(SEPARATOR)})
    whole = words(cell)
    text = _FAILED_REVERSAL.sub("", whole).strip()
    if not _PARTIAL_OR_NEGATED.search(text):
        if _CANCELLED.search(text):
            return "left out"
        if _RETURNED.search(text):
            return "return"
    if _AWAITING_PAYMENT.fullmatch(text):
        return "awaiting payment"
    if _PAID.fullmatch(text):
        return "paid"
    # Every word must be known: `shipped back` and `not delivered` are no sales.
    rest = _SALE.sub("", _STILL_COUNTS.sub("", text))
    return "purchase" if rest != whole and not _FILLER.sub("", rest).strip() else None

"""What an order's status means for its lines."""

import re

from failsoft_offline.exports.headers import folded
from failsoft_offline.exports.report import Treatment

SEPARATOR = " / "
"""Between an order's status and its payment's, where an export has both."""

_CALLED_OFF = re.compile(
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
_NOT_WHOLLY = re.compile(
    r"\b(part\w*|teilweise|not(?! paid)|nicht(?! bezahlt)|non(?! paye)|no|request\w*)\b"
)
# What fell through is the taking back, so the order stands.
_NOT_TAKEN_BACK = re.compile(
    r"\b(refund|return|cancell?ation|(ruck)?erstattung|retoure?|remboursement) (was )?"
    r"(fail(ed|ure)|declined|denied|rejected|expired|cancell?ed|voided"
    r"|storniert|abgebrochen|fehlgeschlagen|annule|echoue)\b"
    r"|(?<!order )(?<!payment )\b(failed|declined|denied|rejected) (refund|return)$"
    r"|\bcancell?ed reversal\b|\bchargeback (won|reversed|reversal)\b"
)
_UNMISTAKABLE = re.compile(r"cancell?ed|voided|refunded|storniert|erstattet|annulee?|remboursee?")


def treatment(status: str) -> Treatment:
    """A status that is not known here counts as a purchase, and the report shows that."""
    parts = [_NOT_TAKEN_BACK.sub("", _words(part)) for part in status.split(SEPARATOR)]
    wholly = [part for part in parts if not _NOT_WHOLLY.search(part)]
    if any(map(_CALLED_OFF.search, wholly)):
        return "left out"
    if any(map(_RETURNED.search, wholly)):
        return "return"
    if not any(map(_PAID.fullmatch, parts)) and any(map(_AWAITING_PAYMENT.fullmatch, parts)):
        return "left out"
    return "purchase"


def undoes_an_order(cell: str) -> bool:
    """Whether a cell says so even under an unknown header, where `Draft` may be a beer."""
    return bool(_UNMISTAKABLE.fullmatch(_words(cell)))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", folded(text)))

"""The headers that shops' exports use, for each role that a column can play."""

import re
import unicodedata
from itertools import filterfalse

# Each line outranks those under it. Two headers from the same line are ambiguous.
_NAMES = {
    "customer": """
        billing email, email billing, billing email address
        customer id, customer number, customer no, customer code, customer key, cust id, cust no
        client id, client number, buyer id, customer user id, kundennummer, kunden nr
        buyer user id, buyer username, code client
        user id, member id, account id, account number
        customer email, customer email address, buyer email
        email, email address
        customer, client, buyer, kunde
        customer name, client name, buyer name
    """,
    "time": """
        order date, order datetime, order time, ordered at, order date time, bestelldatum
        date de commande, date commande
        invoice date, purchase date, sale date, transaction date, order timestamp
        created at, created, created date, date created, order created at, purchased at
        date, datetime, timestamp, datum
        time, paid at, paid date, date paid, payment date, day
    """,
    "order": """
        order id, amazon order id
        order number, order no, order, order name, order ref, order reference, bestellnummer
        numero de commande, n commande, commande
        invoice, invoice no, invoice number, invoice id
        bestell nr, rechnungsnummer, rechnungs nr
        transaction id, receipt number, receipt no, receipt id, receipt, sale id
    """,
    "product": """
        sku, lineitem sku, item sku, product sku, stock code
        product id, product code, item product id, artikelnummer
        item code, item id
        product, product name, lineitem name, item name, product title, artikel
        item
    """,
    "quantity": """
        quantity, qty, lineitem quantity, item quantity, quantity refund, quantity ordered, menge
        order quantity, product quantity, units, number of cds, qty ordered
        quantity sold, qty sold, units sold, quantity purchased, anzahl, quantite
    """,
    "price": """
        unit price, lineitem price, item price, item cost, price each, price per unit, einzelpreis
        prix unitaire
        price, product price, preis
    """,
    "amount": """
        converted amount
        order total, order total amount, grand total, order amount
        order value
        line total, line amount, item total, lineitem total
        total, amount, total amount, total price, betrag, gesamtbetrag, gesamtpreis
        total ttc, montant ttc
        montant
        net sales, net revenue, n revenue, net amount
        sales, revenue, total sales, sales amount, purchase amount, transaction amount, amount paid
        gross, gross sales, dollar value, value, spend
    """,
    "refund": """
        converted amount refunded
        refunded amount, amount refunded, order refund amount, refunded total, total refunded
        refund amount, refund total, refunds, refund, refunded
    """,
    "refunded": """
        refunded date, refund date, refunded at, date refunded, refunded on, order refund date
        return date, returned at, date returned, erstattungsdatum
    """,
    "status": """
        order status
        status, post status
        bestellstatus, etat commande
        statut
        transaction status
        order state
    """,
    "payment": """
        financial status, payment status
        zahlungsstatus
    """,
    "cancelled": """
        cancelled at, canceled at, cancelled date, canceled date, date cancelled
        cancelled, canceled, is cancelled, is canceled
    """,
    "currency": """
        converted currency
        currency, order currency, currency code
        devise, wahrung, waehrung
    """,
    "country": """
        country, pays
        billing country, country code billing, customer country
        shipping country, country code shipping, card address country
    """,
}
_NUMBER = "(id|number|no|nr|num|code|key|ref|reference)"
_ENDINGS = {
    "order": re.compile(rf"\b(order|invoice|receipt) {_NUMBER}$"),
    "product": re.compile(rf"\b(product {_NUMBER}|(product|item) (name|title)|sku)$"),
}
"""A header that is not listed may still end like one, as `Sales Order Number` does."""
LOWEST_RANK = 99
_CAMEL_CASE = re.compile("(?<=[a-z])(?<!Pay)(?=[A-Z][a-z]|ID)")
_UNIT = re.compile(r"[(\[](?!s\)).*[)\]]\s*$|[ _](utc|gmt|usd|eur|gbp)\s*$")


def folded(text: str) -> str:
    """Remove case and accents."""
    letters = unicodedata.normalize("NFKD", text)
    return "".join(filterfalse(unicodedata.combining, letters)).casefold()


def words(text: str) -> str:
    """`is_refunded` and `IsRefunded` are `is refunded`."""
    return " ".join(re.findall(r"[^\W_]+", folded(_CAMEL_CASE.sub(" ", text))))


def spelled(header: str) -> str:
    """Normalize a header, so that `Order #`, `order_number` and `OrderNumber` are equal."""
    text = folded(header).replace("#", "number")
    return "".join(filter(str.isalnum, text)) or text.strip()


_RANKS = {
    spelled(name): (role, rank)
    for role, lines in _NAMES.items()
    for rank, line in enumerate(lines.strip().splitlines())
    for name in line.split(",")
}
ROLES = (*_NAMES, "returned", "charged")
"""`returned` says yes or no. `charged` is the amount in the buyer's currency, where the refund is
in that currency too."""


def role_and_rank(header: str) -> tuple[str, float] | None:
    """Look up a header. A lower rank wins, and `Amount (USD)` ranks just after `Amount`."""
    if exact := _RANKS.get(spelled(header)):
        return exact
    bare = _RANKS.get(spelled(_UNIT.sub("", folded(header))))
    if bare:
        return bare[0], bare[1] + 0.5
    name = words(header.replace("#", " number"))
    return next(((role, LOWEST_RANK) for role, end in _ENDINGS.items() if end.search(name)), None)

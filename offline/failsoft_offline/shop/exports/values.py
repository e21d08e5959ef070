"""Reading the text of each cell as a time, a number or a status.

This turns the view `filled` into the view `lines`, of the lines that have a customer. An
unreadable time is null there, an unreadable refund date is infinity, and such a number is NaN.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from functools import partial

import msgspec

from failsoft_offline.shop.exports.distinct import DistinctTexts
from failsoft_offline.shop.exports.options import ExportOptions
from failsoft_offline.shop.exports.staging import NUMBER_ROLES, ROW_BITS, UTC_MARK, Staged
from failsoft_offline.shop.exports.treatments import STATUS_CELLS, read_statuses
from failsoft_offline.tabular.cells import BLANKS
from failsoft_offline.tabular.formats import infer_date_order, infer_decimal
from failsoft_offline.tabular.numbers import MARKS, currency_of, read_number
from failsoft_offline.tabular.options import DateOrder, DecimalMark
from failsoft_offline.tabular.times import DATE_ORDERS, read_time

WRITTEN_TIME = f"regexp_replace(rtrim(hour, '{UTC_MARK}'), ':00', coalesce(minutes, ':00'))"

_NOT_ASCII = "strlen(customer) <> length(customer)"


def read_values(staged: Staged, options: ExportOptions) -> ExportOptions:
    """Returns the options with what the file has settled."""
    numbers = [role for role in NUMBER_ROLES if staged.has(role)]
    date_order = _read_hours(staged, options)
    decimal = _read_numbers(staged, options, numbers)
    email_ids = _has_email_ids(staged, options.earlier.email_ids)

    statuses = read_statuses(staged, options)
    # `lower` is `casefold` only for ASCII.
    accented = f"SELECT customer FROM cells WHERE {email_ids} AND {_NOT_ASCII}"
    DistinctTexts(staged.db, "folded", accented).translate("id VARCHAR", lambda id: [id.casefold()])

    value = dict.fromkeys(NUMBER_ROLES, "NULL::DOUBLE")
    value |= {role: f"{role}_number.value" for role in numbers}
    value["refund"] += " * if({charged} <> 0, {amount} / {charged}, 1)".format_map(value)
    values = ", ".join(f"{each} AS {role}" for role, each in value.items())
    joins = " ".join(
        f"LEFT JOIN numbers {role}_number ON {role}_number.text = filled.{role}" for role in numbers
    )
    money = "amount" if "amount" in numbers else "price"
    lines = str(staged.scratch / "lines.parquet")
    staged.db.sql(f"""
        SELECT line, (line >> {ROW_BITS})::INTEGER AS part,
            {"coalesce(folded.id, lower(customer))" if email_ids else "customer"} AS customer,
            hours.utc + past AS time, (hours.local + past)::DATE AS day,
            CASE WHEN refunded IS NOT NULL THEN coalesce(refunds.utc, 'infinity') END AS refunded,
            coalesce("order", (hours.utc + past)::VARCHAR) AS "order",
            product, country, {values}, coalesce(currency, {money}_number.sign) AS currency,
            statuses.label AS status, coalesce(treatment, 'purchase') AS treatment
        FROM (
            SELECT *, to_microseconds(coalesce(epoch_us(('00' || minutes)::TIME), 0)) AS past,
                {STATUS_CELLS} AS whole_status
            FROM filled WHERE customer IS NOT NULL
        ) filled
        LEFT JOIN hours ON hours.text = hour
        LEFT JOIN hours refunds ON refunds.text = refunded
        LEFT JOIN statuses ON statuses.text = whole_status
        LEFT JOIN folded ON folded.text = customer
        {joins}
    """).write_parquet(lines)
    staged.db.read_parquet(lines).create_view("lines")
    return msgspec.structs.replace(
        options, date_order=date_order, decimal=decimal, email_ids=email_ids, statuses=statuses
    )


def _read_hours(staged: Staged, options: ExportOptions) -> DateOrder | None:
    zone = options.zone
    query = "SELECT hour FROM cells UNION SELECT refunded FROM cells"
    texts = DistinctTexts(staged.db, "hours", query)
    read = partial(_read_hour, zone=zone)
    locate = partial(_locate, staged, ["hour", "refunded"])
    order = options.date_order or infer_date_order(texts, options.earlier.date_order, read, locate)
    reading = DATE_ORDERS.index(order or "dmy")

    def utc_and_local(text: str) -> list[datetime | None]:
        time = read(text)[reading]
        return [time and time.astimezone(each).replace(tzinfo=None) for each in (UTC, zone)]

    texts.translate("utc TIMESTAMP, local TIMESTAMP", utc_and_local)
    return order


def _read_hour(text: str, zone: tzinfo) -> Sequence[datetime | None]:
    return read_time(text.removesuffix(UTC_MARK), UTC if text.endswith(UTC_MARK) else zone)


def _read_numbers(staged: Staged, options: ExportOptions, roles: list[str]) -> DecimalMark | None:
    query = " UNION ALL ".join(f"SELECT DISTINCT {role} FROM cells" for role in roles)
    texts = DistinctTexts(staged.db, "numbers", query)
    locate = partial(_locate, staged, roles)
    mark = options.decimal or infer_decimal(texts, options.earlier.decimal, locate)
    reading = MARKS.index(mark or "point")

    def value_and_sign(text: str) -> tuple[float | None, str | None]:
        number = read_number(text)[reading]
        if number is None and text.lower() not in BLANKS:
            number = math.nan
        return number, currency_of(text)

    texts.translate("value DOUBLE, sign VARCHAR", value_and_sign)
    return mark


def _has_email_ids(staged: Staged, remembered: bool | None) -> bool:
    """A stray id of the other kind does not change how a shop's ids are spelled."""
    [(emails, ids)] = staged.rows(
        "SELECT count(*) FILTER (customer LIKE '%_@_%'), count(customer) FROM cells"
    )
    if ids and emails in (0, ids):
        return bool(emails)
    return bool(emails) if remembered is None else remembered


def _locate(staged: Staged, columns: list[str], text: str) -> str:
    shown = f"CASE WHEN hour = $text THEN {WRITTEN_TIME} ELSE rtrim($text, '{UTC_MARK}') END"
    [(line, written)] = staged.rows(
        f"SELECT line, {shown} FROM cells WHERE $text IN ({', '.join(columns)}) "
        "ORDER BY line LIMIT 1",
        {"text": text},
    )
    return f"{staged.place(line)}: {written!r}"

"""Creates the table `statuses`, which says from the status columns which lines count."""

from shlex import quote

from failsoft_offline.shop.exports import statuses
from failsoft_offline.shop.exports.distinct import DistinctTexts
from failsoft_offline.shop.exports.options import ExportOptions, StatusChoice
from failsoft_offline.shop.exports.staging import Staged
from failsoft_offline.shop.exports.statuses import FLAG_ROLES, STATUS_ROLES
from failsoft_offline.tabular.errors import TableError

_ROLES = (*STATUS_ROLES, *FLAG_ROLES)
_DELIMITER = "\x1f"
"""No normalized cell holds this character."""
_MAX_LISTED = 12

STATUS_CELLS = " || chr(31) || ".join(f"coalesce({role}, '')" for role in _ROLES)


def read_statuses(staged: Staged, options: ExportOptions) -> dict[str, StatusChoice] | None:
    """Returns the choices to remember, or None if no file has had a status yet."""
    query = f"""
        SELECT {STATUS_CELLS} AS text, line FROM filled
        WHERE customer IS NOT NULL AND {staged.has(*_ROLES)}
    """
    first_lines = dict(staged.rows(f"SELECT text, min(line) FROM ({query}) GROUP BY 1 ORDER BY 2"))
    given = {statuses.key(value): choice for value, choice in (options.statuses or {}).items()}
    choices = (options.earlier.statuses or {}) | given
    found = [_cells(text) for text in first_lines]
    if options.earlier.statuses is None and statuses.ANY not in choices:
        staged.assumed_sales = [each for each in _only_statuses(found) if each not in choices]
        choices |= dict.fromkeys(staged.assumed_sales, "purchase")
    _refuse_unknown(staged, first_lines, choices)

    def label_and_treatment(text: str) -> list[str | None]:
        cells = _cells(text)
        return [statuses.label(cells, choices), statuses.combined(cells, choices)]

    texts = DistinctTexts(staged.db, "statuses", f"SELECT text FROM ({query})")
    texts.translate("label VARCHAR, treatment VARCHAR", label_and_treatment)
    return choices if choices or any(found) else options.earlier.statuses


def _cells(text: str) -> dict[str, str]:
    return {role: cell for role, cell in zip(_ROLES, text.split(_DELIMITER), strict=True) if cell}


def _only_statuses(found: list[dict[str, str]]) -> list[str]:
    """An unknown status that every line has is the shop's word for a sale."""
    sales = []
    for role in STATUS_ROLES:
        values = {statuses.key(cells.get(role, "")) for cells in found}
        if len(values) == 1 and (value := values.pop()):
            is_unknown = statuses.meaning(role, value, {}) is None
            if is_unknown and not statuses.is_reversal(value):
                sales.append(value)
    return sales


def _refuse_unknown(
    staged: Staged, first_lines: dict[str, int], choices: dict[str, StatusChoice]
) -> None:
    unknown: dict[str, tuple[str, str, int]] = {}
    for text, line in first_lines.items():
        cells = _cells(text)
        if statuses.combined(cells, choices) is None:
            for role, cell in cells.items():
                if statuses.meaning(role, cell, choices) is None:
                    unknown.setdefault(statuses.key(cell), (cell, role, line))
    if not unknown:
        return
    (cell, role, line), *others = unknown.values()
    listed = ", ".join(repr(other[:60]) for other, _, _ in others[:_MAX_LISTED])
    more = f" and {len(others) - _MAX_LISTED:,} more" if len(others) > _MAX_LISTED else ""
    also = f" The same goes for {listed}{more}." if others else ""
    raise TableError(
        f"{staged.place(line)}, column {staged.part_of(line).columns.headers[role]!r}: it is not "
        f"known whether an order with {cell[:60]!r} counts.{also} For each value, give a flag such "
        f"as --status {quote(f'{cell[:200]}=purchase')}, with purchase, ignore or refund. "
        f"--status '*=purchase' covers every unknown value, and --column {role}= leaves the "
        "column out."
    )

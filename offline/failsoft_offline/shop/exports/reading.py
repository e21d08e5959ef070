"""From an export to a Parquet file of clean lines, one step after another."""

import codecs
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import msgspec

from failsoft.errors import SettingsError
from failsoft.files.atomic import replacing
from failsoft_offline.jobs.progress import progress
from failsoft_offline.shop.exports import checks
from failsoft_offline.shop.exports.amounts import infer_amounts, price_lines
from failsoft_offline.shop.exports.clean import clean_lines
from failsoft_offline.shop.exports.columns import ColumnChooser
from failsoft_offline.shop.exports.fill_down import fill_down
from failsoft_offline.shop.exports.headers import spelled
from failsoft_offline.shop.exports.options import ExportOptions
from failsoft_offline.shop.exports.placeholders import check_placeholders
from failsoft_offline.shop.exports.report import ExportReport, summarize
from failsoft_offline.shop.exports.staging import Staged, stage
from failsoft_offline.shop.exports.values import read_values
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables import TableReader

_ENGINE_SETTINGS = """
    SET memory_limit = '1500MB';  -- Past this it spills to the scratch directory.
    SET threads = least(current_setting('threads'), 4);  -- Each needs its share of that memory.
    SET preserve_insertion_order = false;
    SET enable_progress_bar = false;
    -- Every join here has its smaller side on the right, whatever the estimates say.
    SET disabled_optimizers = 'join_order,build_side_probe_side';
"""


def read_export(path: Path, options: ExportOptions, destination: Path) -> ExportReport:
    """Write the export's clean lines to `destination`, or raise TableError and leave it as is."""
    encoding = options.encoding and _encoding(options.encoding)
    options = msgspec.structs.replace(options, timezone=options.zone.key, encoding=encoding)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".draft", ".export.", destination.parent) as scratch:
        try:
            with duckdb.connect(config={"temp_directory": scratch}) as db:
                db.execute(_ENGINE_SETTINGS)
                return _read(Staged(db, Path(scratch)), path, options, destination)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as cause:
            raise TableError(
                f"Reading {path.name} needs more room in {destination.parent} "
                f"({str(cause).splitlines()[0]}). Free about twice the file's size."
            ) from cause


def _read(staged: Staged, path: Path, options: ExportOptions, destination: Path) -> ExportReport:
    chooser = ColumnChooser(options)
    reader = TableReader(
        staged.scratch,
        chooser.recognize,
        encoding=options.encoding,
        code_page=options.earlier.encoding,
        code_page_was_named=options.earlier.encoding_was_named,
        has_header=not chooser.by_number,
    )
    guests = [id for id, choice in options.customer_choices.items() if choice == "guest"]
    stage(staged, reader.tables(path), chooser, guests)
    options = _reset_if_new_layout(options, staged)

    with progress("Cleaning order lines", 4) as advance:
        fill_down(staged)
        advance(1)
        settled = read_values(staged, options)
        checks.check_cells(staged)
        check_placeholders(staged, options)
        if not options.date_order:
            checks.check_years(staged, settled.date_order or "ymd")
        if not options.earlier.last_used:  # Later, the file may hold only guests.
            checks.check_customers(staged)
        if (options.earlier.columns | options.columns).get("currency") != "":
            currency = checks.check_currency(staged, options.earlier.currency)
            settled = msgspec.structs.replace(settled, currency=currency)
        advance(1)
        settled = msgspec.structs.replace(settled, amounts=infer_amounts(staged, options))
        price_lines(staged, settled.amounts)
        advance(1)
        with replacing(destination) as draft:
            clean_lines(staged, settled.amounts).write_parquet(str(draft), use_tmp_file=False)
            staged.db.read_parquet(str(draft)).create_view("clean")
            checks.check_amounts(staged)
            return summarize(staged, settled)


def _encoding(name: str) -> str:
    try:
        "a".encode(name)  # Refuses codecs such as hex, which are not for text.
        return codecs.lookup(name).name
    except LookupError as cause:
        raise SettingsError(
            f"{name!r} is not an encoding. Give --encoding a name such as cp1251 or shift_jis."
        ) from cause


def _reset_if_new_layout(options: ExportOptions, staged: Staged) -> ExportOptions:
    """Drop the remembered formats if the headers have changed, which means another system."""
    earlier = options.earlier
    headers = staged.parts[0].columns.headers
    if all(spelled(headers[role]) == spelled(name) for role, name in earlier.last_used.items()):
        return options
    return options.remembering(
        msgspec.structs.replace(earlier, date_order=None, decimal=None, amounts=None)
    )

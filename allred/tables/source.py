"""A file or an upload as text, within a size limit."""

import gzip
import io
import json
import zlib
from pathlib import Path

from allred.errors import AllredError

MAX_BYTES = 10**9
MAX_ROWS = 20_000_000

_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def source_name(source: Path | bytes) -> str:
    return "The table" if isinstance(source, bytes) else str(source)


def read_text(source: Path | bytes, name: str) -> str:
    """Bytes that are not Unicode become U+FFFD, so that they matter only in a column that is used."""
    too_large = AllredError(f"{name} is larger than {MAX_BYTES / 1e9:g} GB. Split it by image or region.")
    try:
        if isinstance(source, Path) and source.stat().st_size > MAX_BYTES:
            raise too_large
        data = source.read_bytes() if isinstance(source, Path) else source
        if data.startswith(_GZIP):
            with gzip.open(io.BytesIO(data)) as unpacked:
                # Seeking measures the content without holding it.
                if unpacked.seek(MAX_BYTES + 1) > MAX_BYTES:
                    raise too_large
            data = gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise AllredError(f"{name} is a damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise AllredError(f"{name} cannot be read: {error.strerror}. Check the path.") from error
    if data.startswith(_WORKBOOKS):
        raise AllredError(f"{name} is a workbook or an archive, not text. Save the sheet as CSV.")
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()


def check_row_count(count: int, name: str) -> None:
    if count > MAX_ROWS:
        raise AllredError(f"{name} has more than {MAX_ROWS:,} rows. Split it by image or region.")

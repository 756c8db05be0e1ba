"""Reads the columns of a Parquet file that a table uses."""

import io
from itertools import chain

import pyarrow as pa
import pyarrow.parquet

from medroute_core.datasets.column_mapping import normalize_column_name
from medroute_core.datasets.decoding import open_bytes
from medroute_core.datasets.source import Rows, TableSource
from medroute_core.datasets.visibility import POST_RULES, find_default_rule
from medroute_core.errors import DataError

_BATCH_SIZE = 4096


def read_parquet(source: TableSource) -> Rows:
    try:
        with open_bytes(source.path) as file:
            is_gzipped = not isinstance(file, io.BufferedReader)
            table = pyarrow.parquet.ParquetFile(io.BytesIO(file.read()) if is_gzipped else file)
            source.find_header([table.schema_arrow.names])
            schema = pa.schema(
                _to_microseconds(field)
                for field in table.schema_arrow
                if (name := normalize_column_name(field.name)) in source.columns.used_names
                or find_default_rule(name, POST_RULES)
            )
            batches = table.iter_batches(_BATCH_SIZE, columns=schema.names)
            rows = (batch.cast(schema, safe=False).to_pylist() for batch in batches)
            yield from enumerate(chain.from_iterable(rows), 1)
    except pa.ArrowException:
        raise DataError(f"{source.path}: not a Parquet file, or a corrupt one") from None
    except OverflowError:
        raise DataError(f"{source.path}: has a date outside the years 1 to 9999") from None


def _to_microseconds(field: pa.Field) -> pa.Field:
    """Python has no nanosecond type, so pyarrow would need pandas to convert such a value."""
    data_type = field.type
    if pa.types.is_timestamp(data_type):
        data_type = pa.timestamp("us", data_type.tz)
    elif pa.types.is_time64(data_type):
        data_type = pa.time64("us")
    elif pa.types.is_duration(data_type):
        data_type = pa.duration("us")
    elif pa.types.is_struct(data_type):
        data_type = pa.struct(map(_to_microseconds, data_type))
    elif pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        data_type = pa.large_list(_to_microseconds(data_type.value_field))
    return field.with_type(data_type)

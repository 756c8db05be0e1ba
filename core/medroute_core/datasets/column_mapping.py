"""The mapping of an export's files, column names, encodings and date order to the schema."""

import codecs
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PositiveInt,
    ValidationError,
)
from pydantic.fields import FieldInfo

from medroute_core.datasets.dates import DateOrder
from medroute_core.errors import DataError, get_validation_message
from medroute_core.schemas.records import DERIVED_FIELDS, Consultation

MAPPING_FILE = "columns.toml"
TableName = Literal["doctors", "consultations", "pairs", "posts", "threads", "categories"]
TABLE_NAMES: tuple[TableName, ...] = get_args(TableName)
_JOINED_TABLES = ("posts", "threads", "categories")
"""The tables that are read only if the columns file has a section for them."""
PresetName = Literal["discourse", "phpbb"]
PRESET_NAMES: tuple[PresetName, ...] = get_args(PresetName)


def _normalize_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError("is not an encoding; try utf-8, utf-16, gb18030 or cp1252") from None
    return codecs.lookup(encoding).name


def _wrap_in_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _reject_empty_lists(values_by_column: dict[str, Any]) -> dict[str, Any]:
    for column, values in values_by_column.items():
        if not values:
            raise ValueError(
                f"must list the public values, as in include = {{ {column} = [2, 3] }}"
            )
    return values_by_column


ColumnNames = Annotated[list[str | PositiveInt], BeforeValidator(_wrap_in_list)]
"""A number is a position in a file with no header, from 1."""
ValuesByColumn = dict[str, Annotated[list[str | bool | int], BeforeValidator(_wrap_in_list)]]


class TableMapping(BaseModel):
    """Each extra key is a record field, mapped to one or more columns in the file."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[str, ColumnNames]

    file: str | None = None
    encoding: Annotated[str, AfterValidator(_normalize_encoding)] | None = None
    date_order: DateOrder | None = None
    include: Annotated[ValuesByColumn, AfterValidator(_reject_empty_lists)] = {}
    exclude: ValuesByColumn = {}

    @property
    def columns(self) -> dict[str, list[str | int]]:
        return self.__pydantic_extra__

    @property
    def is_specified(self) -> bool:
        """Whether the mapping has a key other than `encoding`, which --encoding also sets."""
        return bool(self.model_fields_set - {"encoding"})


class ColumnMapping(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    doctors: TableMapping = TableMapping()
    consultations: TableMapping = TableMapping()
    pairs: TableMapping = TableMapping()
    posts: TableMapping = TableMapping()
    threads: TableMapping = TableMapping()
    categories: TableMapping = TableMapping()
    preset: PresetName | None = None

    @classmethod
    def from_export(
        cls, data: Path, columns: str | Path | None = None, encoding: str | None = None
    ) -> Self:
        """Read the `columns` file, or else `columns.toml` in `data`.

        `encoding` applies only to the tables for which the file sets none.
        """
        path = Path(columns) if columns else data / MAPPING_FILE
        try:
            toml_text = path.read_text("utf-8-sig") if columns or path.exists() else ""
            settings = tomllib.loads(toml_text)
            if settings.get("preset") in PRESET_NAMES:
                settings = _merge_settings(read_preset(settings["preset"]), settings)
            default_files = {name: {"file": name} for name in _JOINED_TABLES if name in settings}
            mapping = cls.model_validate(_merge_settings(default_files, settings))
        except ValidationError as error:
            first_error = error.errors()[0]
            location, message = (
                ".".join(map(str, first_error["loc"])),
                get_validation_message(first_error),
            )
            if first_error["type"] == "extra_forbidden":
                message = f"must be under one of [{'], ['.join(TABLE_NAMES)}]"
            raise DataError(f"{path}, {location}: {message}") from None
        except ValueError as error:
            raise DataError(f"{path}: not TOML in UTF-8; names need quotes ({error})") from None
        if encoding is None:
            return mapping
        try:
            update = {"encoding": _normalize_encoding(encoding)}
        except ValueError as error:
            raise DataError(f"--encoding: {error}") from None
        updated_tables: dict[str, TableMapping] = {
            name: table.model_copy(update=update)
            for name in TABLE_NAMES
            if not (table := getattr(mapping, name)).encoding
        }
        return mapping.model_copy(update=updated_tables)


def read_preset(name: PresetName) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "presets" / f"{name}.toml").read_text("utf-8"))


def _merge_settings(defaults: Any, overrides: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(overrides, dict)):
        return overrides
    return defaults | {key: _merge_settings(defaults.get(key), overrides[key]) for key in overrides}


def normalize_column_name(name: object) -> str:
    """Map variants such as `doctor_id`, `Doctor ID` and `doctorId` to the same key."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def get_mappable_fields(record_type: type[BaseModel]) -> dict[str, FieldInfo]:
    derived_fields = DERIVED_FIELDS if issubclass(record_type, Consultation) else ()
    return {
        name: field
        for name, field in record_type.model_fields.items()
        if name not in derived_fields
    }


class ColumnResolver:
    """Maps each field of `record_type` to the normalized names of its source columns."""

    def __init__(self, record_type: type[BaseModel], mapping: TableMapping) -> None:
        overrides = mapping.columns
        fields = get_mappable_fields(record_type)
        if unknown_fields := overrides.keys() - fields.keys():
            raise DataError(
                f"the columns file has the unknown keys {', '.join(sorted(unknown_fields))}; "
                f"valid keys are {', '.join(fields)}"
            )
        mapped_names = {
            normalize_column_name(name) for names in overrides.values() for name in names
        }
        defaults: dict[str, list[str | int]] = {
            field: [field] for field in fields if normalize_column_name(field) not in mapped_names
        }
        self.names_by_field = {
            field: list(map(normalize_column_name, names))
            for field, names in (defaults | overrides).items()
        }
        self.field_names = {name for names in self.names_by_field.values() for name in names}
        filter_names = [
            name for name, values in (mapping.exclude | mapping.include).items() if values
        ]
        self.used_names = self.field_names.union(map(normalize_column_name, filter_names))
        required = {name: [name] for name, field in fields.items() if field.is_required()}
        self.required_names = [
            str(name)
            for names in [*(required | overrides).values(), filter_names]
            for name in names
        ]
        """The columns of required fields, and every column that `mapping` names."""
        self.is_positional = any(
            isinstance(name, int) for names in overrides.values() for name in names
        )

    def find_missing(self, names: Iterable[object]) -> list[str]:
        present = set(map(normalize_column_name, names))
        return [name for name in self.required_names if normalize_column_name(name) not in present]

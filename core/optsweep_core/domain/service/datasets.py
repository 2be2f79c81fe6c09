"""What a user says about an uploaded data set, and what is known about it afterwards."""

import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from optsweep_core.domain.values import AUTO

ID_PATTERN = re.compile(r"ds_[0-9a-f]+", re.IGNORECASE)
LONGEST_NAME = 100
LISTED_ROWS = 1000
FEW_CLASSES = 30
DOCUMENTED = ConfigDict(use_attribute_docstrings=True)

FileFormat = Literal["csv", "parquet", "npz", "libsvm", "arff", "workbook", "npy", "mat"]
FORMATS_TEXT = "CSV and other text tables, Excel, ARFF, LIBSVM, Parquet, NumPy or MATLAB"
Separator = Literal["comma", "semicolon", "tab", "pipe", "space"]
DecimalMark = Literal["point", "comma"]


class UploadOptions(BaseModel):
    """The form fields beside the file. A list is a repeated field, or names between commas."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    target: str | None = Field(
        None, description="The column to predict. Only a LIBSVM file needs none", examples=["y"]
    )
    name: str | None = Field(
        None,
        max_length=LONGEST_NAME,
        description="What a spec calls the data set. By default, the file's name less its ending",
    )
    features: list[str] = Field([], description="The columns to learn from. By default, all others")
    exclude: list[str] = Field([], description="Columns to leave out")
    categorical: list[str] = Field(
        [], description="Columns whose values are categories, even if they look like numbers or ids"
    )
    missing: list[str] = Field([], description="Further values that mark a gap, such as -999, -888")
    format: FileFormat | None = Field(None, description="By default, told from the content")
    separator: Separator | None = Field(None, description="What stands between a CSV's fields")
    decimal: DecimalMark | None = Field(None, description="Settles what 1.234 and 1,234 mean")
    header_line: int | None = Field(
        None, ge=0, le=10_000, description="The line with the column names, or 0 if there is none"
    )
    sheet: str | None = Field(None, description="The sheet of a workbook, if several have data")
    storage: Literal["dense", "sparse"] | None = Field(
        None,
        description="For LIBSVM and sparse matrices. By default, sparse if large and mostly zeros",
    )
    encoding: str | None = Field(
        None,
        pattern=r"(?i)^(ascii|big5|cp|euc|gb|iso|koi8|latin|mac|shift|utf|windows)[a-z0-9_-]*$",
        max_length=30,
        description="Of a text file, such as utf-8 or windows-1252",
    )

    @field_validator("name")
    @classmethod
    def _fit_for_a_url(cls, name: str | None) -> str | None:
        if name is None:
            return None
        name = name.strip()
        if ID_PATTERN.fullmatch(name):
            raise ValueError("it looks like a data set's id")
        if name.lower() == AUTO:
            raise ValueError("in a spec and in a filter, auto stands for synthetic data")
        if not name.strip(".") or "/" in name or not name.isprintable():
            raise ValueError("it must be printable text, with no slash and not only dots")
        return name


class ColumnReport(BaseModel):
    """What became of one column of the file."""

    model_config = DOCUMENTED

    name: str
    role: Literal["target", "feature", "left_out"]
    note: str | None = None
    """How it was encoded, or why it was left out. Null for numbers that were taken as they are."""
    gaps: int | None = None
    """Null for a column that was not read."""


class RowReport(BaseModel):
    """A row that was left out."""

    model_config = DOCUMENTED

    line: int
    """From 1: the line of a text file, or the row of any other."""
    reason: str


class Report(BaseModel):
    """How the file was read, and what became of each of its columns and rows."""

    model_config = DOCUMENTED

    format: FileFormat
    notes: list[str]
    """Sentences on the file as a whole, such as its separator, or a title that was passed over."""
    columns: list[ColumnReport]
    rows_left_out: int
    rows: list[RowReport]
    """The first 1,000 of the rows that were left out."""


class ColumnPreview(BaseModel):
    model_config = DOCUMENTED

    name: str
    type: Literal["number", "category", "unused"]
    note: str | None = None
    """Why it would be left out, or why the file would be refused."""
    values: list[float | str | None] = []
    """In the first rows. Null is a gap."""


class Preview(BaseModel):
    """How a file would be read, going by its first rows. Nothing is stored."""

    model_config = DOCUMENTED

    format: FileFormat
    notes: list[str]
    n_columns: int
    target: str | None
    """Where the format itself says which column that is."""
    columns: list[ColumnPreview]
    """Of over 2,000, the first ones and the last."""


class DatasetInfo(BaseModel):
    """What a list shows of a data set."""

    model_config = DOCUMENTED

    id: str
    name: str
    owner: str
    created_at: datetime
    digest: str
    """Of the stored numbers, so equal for the same data in any format."""
    n_samples: int
    n_features: int
    binary_target: bool
    """Whether the target takes exactly two values. The larger is the positive class."""
    n_classes: int | None = None
    """How many values the target takes, if it could name classes. They are numbered from 0."""
    n_entries: int | None = None
    """For a data set that is stored sparse: the numbers of [X y] that are not zero."""
    target: str
    rank: int | None
    """Of the Hessian of least squares with an intercept, so at most `n_features` + 1.
    It is not measured on sparse data."""
    measured_condition_number: float | None
    """Of that Hessian. Null if it is singular."""
    smoothness: float | None
    """L, its largest eigenvalue."""


class Dataset(DatasetInfo):
    features: list[str]
    """The columns of X, in order. The indicator of a category is named `column=value`.
    Sparse data has too many to list."""
    class_names: list[str] = []
    """For a target that was text: what its values 0, 1 and so on stand for."""
    report: Report

    @property
    def looks_like_classes(self) -> bool:
        """Whole numbers with many values are more likely amounts."""
        return bool(self.class_names) or 0 < (self.n_classes or 0) <= FEW_CLASSES


class DatasetPage(BaseModel):
    items: list[DatasetInfo]
    next: str | None

"""Arrow arrays as pandas Series, with every value exact."""

import pandas as pd
import pyarrow as pa

_WIDER_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary(), pa.float16(): pa.float32()}


def common_type(kind: pa.DataType) -> pa.DataType:
    """Return a type that holds the same values, and that all of Arrow's and pandas' operations take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), common_type(kind.value_type), kind.ordered)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return kind if isinstance(kind, pa.BaseExtensionType) else _WIDER_TYPES.get(kind, kind)


def _from_dictionary(array: pa.DictionaryArray) -> pd.Series:
    """Its own order is only that of the rows, so the categories are sorted. No value is spelt out for each row."""
    values = from_arrow(array.dictionary).astype("category").array
    return pd.Series(values.take(array.indices.fill_null(-1).to_numpy(), allow_fill=True).remove_unused_categories())


def from_arrow(array: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Return the array as a Series. Text, and integers with nulls, stay in Arrow's memory."""
    array = array.cast(common_type(array.type))
    if pa.types.is_dictionary(array.type) and not array.type.ordered:
        return _from_dictionary(pa.chunked_array(array).combine_chunks())
    exact = array.null_count and pa.types.is_integer(array.type)
    text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    if exact or text:
        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    return array.to_pandas(date_as_object=False)

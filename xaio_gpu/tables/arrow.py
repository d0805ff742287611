"""Arrow arrays as pandas Series, with every value exact."""

import numpy as np
import pandas as pd
import pyarrow as pa

_WIDER_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary(), pa.float16(): pa.float32()}


def decoded_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type of a dictionary's values, and any other type as it is."""
    return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type


def common_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return a type that holds the same values, and that all of Arrow's and pandas' operations take."""
    if pa.types.is_dictionary(arrow_type):
        return pa.dictionary(pa.int32(), common_type(arrow_type.value_type), arrow_type.ordered)
    if pa.types.is_decimal(arrow_type) and arrow_type.bit_width < 128:
        return pa.decimal128(arrow_type.precision, arrow_type.scale)
    return arrow_type if isinstance(arrow_type, pa.BaseExtensionType) else _WIDER_TYPES.get(arrow_type, arrow_type)


def _from_dictionary(array: pa.DictionaryArray) -> pd.Series:
    """Return an unordered dictionary array as a Categorical, without decoding each row's value.

    The dictionary's own order is only that in which the values first occur, so the categories are sorted.
    """
    positions = array.indices.fill_null(-1).to_numpy()
    is_used = np.zeros(len(array.dictionary) + 1, bool)
    is_used[positions] = True
    used = from_arrow(array.dictionary.filter(is_used[:-1])).astype("category").array
    codes = np.full(is_used.size, -1, used.codes.dtype)
    codes[:-1][is_used[:-1]] = used.codes
    return pd.Series(pd.Categorical.from_codes(codes.take(positions), dtype=used.dtype, validate=False))


def from_arrow(array: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Return the array as a Series. Text, and integers with nulls, stay in Arrow's memory, and so stay exact."""
    array = array.cast(common_type(array.type))
    if pa.types.is_dictionary(array.type) and not array.type.ordered:
        return _from_dictionary(pa.chunked_array(array).combine_chunks())
    is_integer_with_nulls = array.null_count > 0 and pa.types.is_integer(array.type)
    is_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    if is_integer_with_nulls or is_text:
        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    return array.to_pandas(date_as_object=False)


def text_bytes(array: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of an array of text or binary values, and the offset of each one's start and the last one's end.

    A missing value has no bytes.
    """
    binary = array.cast(pa.large_binary()).fill_null(b"")
    binary = binary.combine_chunks() if isinstance(binary, pa.ChunkedArray) else binary
    _, offsets, data = binary.buffers()
    offsets = np.frombuffer(offsets, np.int64)[binary.offset : binary.offset + len(binary) + 1]
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]

"""Writes types.parquet and indexed.parquet into the current folder, with pandas and pyarrow."""
import datetime as dt
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

noon = dt.datetime(2024, 3, 1, 12)
pq.write_table(pa.table({
    "bool": [True],
    "int8": pa.array([-8], pa.int8()),
    "uint32": pa.array([4_000_000_000], pa.uint32()),
    "uint64": pa.array([2**64 - 1], pa.uint64()),
    "half": np.float16([1.5]),
    "float": np.float32([0.1]),
    "decimal": [decimal.Decimal("-12.50")],
    "record": [{"list": [1, 2], "text": "x"}],
    "digits": ["007"],
    "date": [dt.date(1969, 12, 31)],
    "time": [dt.time(1, 2, 3)],
    "local": pa.array([noon.replace(microsecond=250_000)], pa.timestamp("ms")),
    "utc": pa.array([noon], pa.timestamp("ns", "UTC")),
    "uuid": pa.array([uuid.UUID(int=255).bytes], pa.uuid()),
    "null": [None],
}), "types.parquet", store_schema=False, write_statistics=False)

frame = pd.DataFrame({"a": [1, 0], "b": [2.5, 4], "label": pd.Categorical(["cat", "dog"])}, index=pd.Index([17, 4], name="key"))
frame.to_parquet("indexed.parquet")

"""Exchanges files with NumPy and SciPy: interchange.py save|check FOLDER."""

import json
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

GENERAL = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 100, 0]])
SYMMETRIC = np.array([[1, 2, 0], [2, 0, 3], [0, 3, 4]])
SKEW = np.array([[0, -2, 0], [2, 0, -3], [0, 3, 0]])


def save(folder: Path) -> None:
    """Saves each matrix in many ways, under a name that starts with which it is."""
    for code in "i1 u1 <i2 >i2 <u2 <i4 >u4 <i8 <u8 <f2 >f2 <f4 >f4 <f8 >f8".split():
        tag = code.replace("<", "le").replace(">", "be")
        np.save(folder / f"general-{tag}.npy", GENERAL.astype(code))
        np.save(folder / f"general-{tag}-fortran.npy", np.asfortranarray(GENERAL.astype(code)))
    for version in 2, 3:
        with open(folder / f"general-v{version}.npy", "wb") as file:
            np.lib.format.write_array(file, GENERAL, version=(version, 0))
    np.save(folder / "pattern-bool.npy", GENERAL != 0)
    np.savez_compressed(folder / "general-dense.npz", GENERAL)

    coo = scipy.sparse.coo_matrix(GENERAL.astype(np.float32))
    for form in "csr", "csc", "coo":
        scipy.sparse.save_npz(folder / f"general-{form}.npz", coo.asformat(form))
        scipy.sparse.save_npz(folder / f"general-{form}-stored.npz", coo.asformat(form), compressed=False)
    repeats = scipy.sparse.coo_matrix(([60, 2, 1, 3, 40, 5, -5], ([2, 0, 0, 2, 2, 1, 1], [2, 3, 1, 0, 2, 1, 1])), shape=(3, 4))
    scipy.sparse.save_npz(folder / "general-repeats.npz", repeats)
    for order in "CF":
        coords = np.array([coo.row, coo.col], order=order)
        np.savez(folder / f"general-coords{order}.npz", format=b"coo", shape=(3, 4), data=coo.data, coords=coords, _is_array=True)

    scipy.io.mmwrite(folder / "pattern-coordinate.mtx", coo, field="pattern")
    for name, matrix in ("general", GENERAL), ("symmetric", SYMMETRIC), ("skew", SKEW):
        for kind in int, float:
            scipy.io.mmwrite(folder / f"{name}-array-{kind.__name__}.mtx", matrix.astype(kind))
            scipy.io.mmwrite(folder / f"{name}-coordinate-{kind.__name__}.mtx", scipy.sparse.coo_matrix(matrix.astype(kind)))
    np.savetxt(folder / "general-savetxt.txt", np.column_stack([coo.row + 1, coo.col + 1, coo.data]), header="i j v")

    np.save(folder / "refused-complex.npy", GENERAL.astype(complex))
    np.save(folder / "refused-nan.npy", np.array([[0, np.nan]]))
    np.save(folder / "refused-object.npy", np.array([[None]]))
    np.save(folder / "refused-record.npy", np.zeros(2, dtype=[("a", "f4")]))
    np.savez(folder / "refused-two.npz", GENERAL, GENERAL)
    scipy.sparse.save_npz(folder / "refused-bsr.npz", coo.tobsr())
    csr = {"format": b"csr", "shape": (2, 2), "data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 1, 2]}
    for name, change in {
        "index": {"indices": [0, 2]},
        "short": {"indptr": [0, 1, 1]},
        "falling": {"indptr": [0, 2, 1]},
        "offset": {"indptr": [1, 1, 2]},
        "length": {"indices": [0]},
    }.items():
        np.savez(folder / f"refused-{name}.npz", **(csr | change))


def check(folder: Path) -> None:
    """Reads what Millrace wrote of GENERAL."""
    np.testing.assert_array_equal(np.load(folder / "out.npy"), GENERAL)
    np.testing.assert_array_equal(scipy.io.mmread(folder / "out.mtx.gz").toarray(), GENERAL)

    packed = (folder / "out.safetensors").read_bytes()
    (size,) = struct.unpack_from("<Q", packed)
    header = json.loads(packed[8 : 8 + size])
    contents = json.loads(header["__metadata__"]["millrace.contents"])
    arrays = []
    for name, dtype in ("value", "<f4"), ("index", "<i4"), ("start", "<i8"):
        begin, end = header[name]["data_offsets"]
        arrays.append(np.frombuffer(packed[8 + size + begin : 8 + size + end], dtype))
        assert zlib.crc32(arrays[-1]) == contents["crc32"][name]
    matrix = scipy.sparse.csr_matrix(tuple(arrays), shape=(contents["rows"], contents["width"]))
    np.testing.assert_array_equal(matrix.toarray(), GENERAL)


{"save": save, "check": check}[sys.argv[1]](Path(sys.argv[2]))

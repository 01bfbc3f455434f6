// Package files reads networks and inputs from the files that people have, and
// writes them and their results.
//
// A matrix may be triplet text, a table, Parquet, svmlight, Matrix Market, MNIST's idx,
// NumPy's .npy or SciPy's .npz, plain or compressed with gzip, bzip2 or zstd. A
// network is an ONNX model, a state_dict from PyTorch in safetensors, one
// matrix, or a folder or tar archive of them. Networks and inputs
// also have a packed format, which needs no parsing.
// A file is read by its contents, and written by its extension.
//
// What is read is valid, and what is damaged or ambiguous is refused with an
// error that names the file, the line and the cause. Where a field of [Options] would
// settle the matter, the error names it. What is written is either complete or untouched.
//
// A file that is overwritten or shrinks while it is open gives an error that
// names it, and never wrong numbers or a crash.
//
// docs/formats.md specifies the formats and their limits.
package files

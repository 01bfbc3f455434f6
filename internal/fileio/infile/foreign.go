package infile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

var errTorchPickle = errors.New("this is a Python pickle, as torch.save writes, which only Python can read; " +
	"export the model with torch.onnx.export, or convert its state_dict with\n" +
	`  python -c "import sys, torch, safetensors.torch as st; d = torch.load(sys.argv[1], map_location='cpu'); ` +
	`d = next((d[k] for k in ('model_state_dict', 'state_dict', 'model') if isinstance(d.get(k), dict)), d); ` +
	`csr = lambda s: {'.crow_indices': s.crow_indices().long(), '.col_indices': s.col_indices().long(), '.values': s.values(), '.size': torch.tensor(s.shape)}; ` +
	`parts = lambda v: {'': v} if v.layout == torch.strided else csr(v.to_sparse_coo().coalesce().to_sparse_csr()); ` +
	`st.save_file({k + p: t.contiguous().clone() for k, v in d.items() for p, t in parts(v).items()}, sys.argv[2])" model.pt model.safetensors`)

var errPickle = errors.New("this is a Python pickle, as joblib.dump and pickle.dump write, which only Python can read; " +
	"export a scikit-learn model with skl2onnx.to_onnx, and save data with numpy.save or to_csv")

// foreignFormats are those that people may have, and that are not read.
var foreignFormats = []struct {
	at                  int
	magic, name, remedy string
}{
	{0, "\xfd7zXZ\x00", "compressed with xz", "decompress it, or use gzip, bzip2 or zstd"},
	{0, "\x04\x22\x4d\x18", "compressed with LZ4", "decompress it, or use gzip, bzip2 or zstd"},
	{0, "7z\xbc\xaf\x27\x1c", "a 7z archive", "unpack it"},
	{0, "\x89HDF\r\n\x1a\n", "an HDF5 file", "export a Keras model as ONNX, and save data with numpy.save"},
	{0, "MATLAB ", "a MATLAB file", "save the matrix with writematrix, or as Matrix Market"},
	{0, "PARE\x1c", "an encrypted Parquet file", "save it without encryption"},
	{0, "ARROW1\x00", "an Arrow file", "save the table as Parquet or CSV"},
	{0, "\xd0\xcf\x11\xe0", "an Excel workbook", "save the sheet as CSV"},
	{0, "GGUF", "a GGUF model", "export the model as ONNX"},
	{4, "TFL3", "a TensorFlow Lite model", "export the model as ONNX"},
	{0, "version https://git-lfs", "a Git LFS pointer", "fetch the real file with git lfs pull"},
}

// refuseForeign says what a file is, if it is in a format that is known and not read.
func refuseForeign(start []byte, ext string) error {
	const torchMagic = "\x80\x02\x8a\x0a"                          // of torch.save, before it wrote zip files
	pickled := len(start) > 1 && start[0] == 0x80 && start[1] <= 5 // the PROTO opcode and its version
	switch zlib := len(start) > 1 && start[0] == 0x78 && slices.Contains([]byte{0x01, 0x5e, 0x9c, 0xda}, start[1]); {
	case bytes.HasPrefix(start, []byte(torchMagic)):
		return errTorchPickle
	case pickled, zlib && bytes.ContainsFunc(start, func(r rune) bool { return r < '\t' }): // as joblib compresses
		return errPickle
	case ext == ".xlsx" && bytes.HasPrefix(start, []byte("PK")):
		return errors.New("this is an Excel workbook; save the sheet as CSV")
	case ext == ".keras" && bytes.HasPrefix(start, []byte("PK")):
		return errors.New(`this is a Keras model, which only Python can read; load it, and call model.export("model.onnx", format="onnx")`)
	}
	for _, f := range foreignFormats {
		if len(start) > f.at && bytes.HasPrefix(start[f.at:], []byte(f.magic)) && (f.magic != "MATLAB " || bytes.Contains(start, []byte("MAT-file"))) {
			return fmt.Errorf("this is %s; %s", f.name, f.remedy)
		}
	}
	return nil
}

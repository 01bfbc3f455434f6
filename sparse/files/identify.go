package files

import (
	"os"

	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
)

// A Kind is what a path holds, as far as its format and name can tell.
type Kind int

// The kinds.
const (
	// MatrixFile is one matrix, which could be inputs or a layer.
	MatrixFile Kind = iota
	// NetworkFile is a folder, an archive, a model, a packed network, or a layer
	// that is named as the challenge's are.
	NetworkFile
	// InputsFile is packed inputs, or a pipe, which is left unread.
	InputsFile
)

// Identify says whether to open a path as a network or as inputs.
func Identify(path string) (Kind, error) {
	kind, err := identify(path)
	return kind, inFile(path, err)
}

func identify(path string) (Kind, error) {
	switch info, err := os.Stat(path); {
	case path == standardStream:
		return InputsFile, nil
	case err != nil:
		return 0, err
	case info.IsDir(), layername.IsTensorIndex(path), layername.Parse(path).Neurons > 0:
		return NetworkFile, nil
	case !info.Mode().IsRegular():
		return InputsFile, nil
	}
	s, err := openSource(path)
	if err != nil {
		return 0, err
	}
	defer s.close()
	if s.format == tarFormat || s.format == onnxFormat {
		return NetworkFile, nil
	}
	if s.format != safetensorsFormat {
		return MatrixFile, nil
	}
	m, err := s.mapTensors()
	if err != nil {
		return 0, err
	}
	if packed.IsInputs(m.File) {
		return InputsFile, m.unmap()
	}
	return NetworkFile, m.unmap()
}

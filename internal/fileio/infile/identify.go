package infile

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
	switch info, err := os.Stat(path); {
	case path == Standard:
		return InputsFile, nil
	case err != nil:
		return 0, Wrap(path, err)
	case info.IsDir(), layername.IsTensorIndex(path), layername.Parse(path).Neurons > 0:
		return NetworkFile, nil
	case !info.Mode().IsRegular():
		return InputsFile, nil
	}
	return Read(path, (*Source).kind)
}

func (s *Source) kind() (Kind, error) {
	if s.Format == Tar || s.Format == ONNX {
		return NetworkFile, nil
	}
	if s.Format != Safetensors {
		return MatrixFile, nil
	}
	m, err := s.MapTensors()
	if err != nil {
		return 0, err
	}
	if packed.IsInputs(m.File) {
		return InputsFile, m.Unmap()
	}
	return NetworkFile, m.Unmap()
}

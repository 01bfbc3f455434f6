package files

import (
	"fmt"
	"hash/crc32"
	"io"

	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
)

// digestBytes is about how much of a network is read for its fingerprint.
const digestBytes = 256 << 20

// Fingerprint returns a short text that differs between networks, and is the
// same for a copy of the same files opened with the same options. It is for
// catching mistakes: of files that are not packed, and take more than 256 MiB
// in all, it covers only the sizes and both ends. If a file cannot be
// read, it holds the error.
func (n *Network) Fingerprint() string {
	var digest uint32
	err := n.whileOpen(func() (err error) { digest, err = n.stack.digest(n.layers); return err })
	if err != nil {
		return fmt.Sprintf("unknown (%v)", err)
	}
	o := &n.options
	settings := fmt.Appendf(nil, "%d %d %q %q %q %t %t %s %s", n.layers, n.width,
		o.Activation, o.LastActivation, o.Order, o.ZeroBased, o.Transpose, optional(o.Bias), optional(o.Cap))
	if o.Softmax || o.Format != "" {
		settings = fmt.Appendf(settings, " %t %s", o.Softmax, o.Format)
	}
	return fmt.Sprintf("%08x%08x", digest, crc32.ChecksumIEEE(settings))
}

func optional(x *float64) string {
	if x == nil {
		return "-"
	}
	return fmt.Sprint(*x)
}

// digestFile adds to w the size of a file and up to share bytes from its ends.
func digestFile(w io.Writer, file *stamp.File, share int64) error {
	var size int64
	if file.Regular() {
		size = file.Size()
	}
	fmt.Fprintln(w, size)
	head := min(size, share/2)
	tail := min(size-head, share/2)
	_, err := io.Copy(w, io.MultiReader(io.NewSectionReader(file, 0, head), io.NewSectionReader(file, size-tail, tail)))
	return file.Verdict(err)
}

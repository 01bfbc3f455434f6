//go:build !amd64 || race

package vec

func accelerated(t opsByKind) opsByKind { return t }

// Copy copies src to dst, which is as long and doesn't overlap it.
func Copy(dst, src []byte) { copy(dst, src) }

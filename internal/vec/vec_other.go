//go:build !amd64

package vec

func accelerated(t opsByKind) opsByKind { return t }

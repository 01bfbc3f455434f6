//go:build !amd64

package nonzero

func mark[E Float](masks []mask, row []E) { markPortable(masks, row) }

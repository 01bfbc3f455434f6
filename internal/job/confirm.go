package job

import (
	"context"
	"io"

	"github.com/millrace-hpc/millrace/collectives"
)

// confirmFiles closes what this rank has read, which fails if a mapped file has
// changed, and waits for all ranks to have done so. No result may appear before.
func confirmFiles(ctx context.Context, group *collectives.Group, read ...any) error {
	err := closeFiles(read...)
	switch {
	case group == nil:
		return err
	case err != nil:
		group.Abort(err)
		return err
	}
	return collectives.Barrier(ctx, group.Key("files unchanged"))
}

// closeFiles closes those of some networks and inputs that come from files.
func closeFiles(read ...any) error {
	for _, r := range read {
		if closer, ok := r.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

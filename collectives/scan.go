package collectives

import (
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/vec"
)

// Scan replaces buf on rank r with op over the buf of ranks 0 to r, inclusive.
func Scan[T Number](ctx context.Context, key Key, buf []T, op Op) error {
	s := signatureOf[T](kindScan, len(buf)).withOp(op)
	combine, invalid := s.combiner()
	return perform(ctx, key, s, invalid, func(c *call) error {
		g, bytes := key.group, raw.Bytes(buf)
		scan := c.scanLarge
		if len(bytes)*g.size <= c.ch.small {
			scan = c.scanSmall
		}
		if err := scan(bytes, combine); err != nil {
			return err
		}
		s.conclude(bytes, g.rank+1)
		return nil
	})
}

func (c *call) scanSmall(buf []byte, combine vec.Func) error {
	all, err := c.open(buf, nil)
	if err != nil {
		return err
	}
	for rank := range c.key.group.rank {
		combine(buf, all[rank*len(buf):][:len(buf)])
	}
	return nil
}

// scanLarge doubles the run of ranks that each rank has combined, round by round.
func (c *call) scanLarge(buf []byte, combine vec.Func) error {
	if err := c.meet(); err != nil {
		return err
	}
	g := c.key.group
	scratch := c.scratch(min(len(buf), c.ch.segment))
	for segment := range slices.Chunk(buf, c.ch.segment) {
		for run := 1; run < g.size; run *= 2 {
			if g.rank+run < g.size {
				c.put(g.rank+run, append(scratch[:0], segment...))
			}
			if g.rank >= run {
				if err := c.get(g.rank-run, segment, combine); err != nil {
					return err
				}
			}
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

package checkpoint

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// An Identity is all that decides the results of a run.
type Identity struct {
	// Network is a digest of the layers, with all of their steps.
	Network string `json:"network"`
	// Inputs is what [Digest] returns for the Rows inputs.
	Inputs string `json:"inputs"`
	Rows   int    `json:"rows"`
	// Precision is 32 or 64.
	Precision int  `json:"precision"`
	Fold      bool `json:"fold"`
	// Kernels names the arithmetic. Kernels that agree bit for bit share a name.
	Kernels string `json:"kernels"`
}

const (
	firstLine = "millrace checkpoint %d\n"
	version   = 1
)

// header returns the two lines with which a checkpoint opens.
func (id Identity) header() []byte {
	line, _ := json.Marshal(id) // strings, integers and booleans always encode
	return fmt.Appendf(nil, firstLine+"%s\n", version, line)
}

// seed returns the CRC from which that of each record starts.
func (id Identity) seed() uint32 { return crc32.Checksum(id.header(), castagnoli) }

// explain says why a file that opens with stored is not a checkpoint of id.
func (id Identity) explain(stored []byte) error {
	text := bufio.NewReader(bytes.NewReader(stored))
	var v int
	if _, err := fmt.Fscanf(text, firstLine, &v); err != nil {
		return errors.New("it is not a Millrace checkpoint")
	}
	if v != version {
		return fmt.Errorf("it is in format %d, and this Millrace reads format %d", v, version)
	}
	var was Identity
	if err := json.NewDecoder(text).Decode(&was); err != nil || was == id {
		return errors.New("its header is damaged")
	}

	var reasons []string
	switch {
	case was.Precision != id.Precision: // which changes the inputs' digest too
		reasons = append(reasons, fmt.Sprintf("--precision %d", was.Precision))
	case was.Rows != id.Rows:
		reasons = append(reasons, fmt.Sprintf("other inputs (%d rows, not %d)", was.Rows, id.Rows))
	case was.Inputs != id.Inputs:
		reasons = append(reasons, "other inputs")
	}
	if was.Fold != id.Fold {
		reasons = append(reasons, fmt.Sprintf("--fold=%t", was.Fold))
	}
	if was.Kernels != id.Kernels {
		reasons = append(reasons, fmt.Sprintf("%s kernels, which round differently from these %s ones", quote.Name(was.Kernels), id.Kernels))
	}
	if was.Network != id.Network {
		reasons = slices.Insert(reasons, 0, "another network (other layers, bias, cap or activation)")
		return fmt.Errorf("it was made with %s. If neither the model nor its flags have changed, the rows in it are wrong: "+
			"up to release 95cb1b4, Millrace lost accuracy on a large shift or a Clip", strings.Join(reasons, " and "))
	}
	return fmt.Errorf("it was made with %s", strings.Join(reasons, " and "))
}

// digestRows is how many rows are summed together. It is part of the format.
const digestRows = 256

// Digest identifies inputs by their non-zero entries, however they are stored.
//
// It guards against mistakes and not forgery, so it runs at the speed of memory:
// each run of rows gets two different hardware CRCs, and only those are hashed.
func Digest[T sparse.Float](ctx context.Context, inputs sparse.Inputs[T]) (string, error) {
	sums, err := SumShare(ctx, inputs, 0, 1)
	return DigestOf(sums), err
}

// SumShare does one of several equal parts of the reading for a [Digest].
func SumShare[T sparse.Float](ctx context.Context, inputs sparse.Inputs[T], part, parts int) ([]uint32, error) {
	rows, _ := inputs.Dims()
	runs := (rows + digestRows - 1) / digestRows
	first, end := part*runs/parts, (part+1)*runs/parts
	sums := make([]uint32, 2*(end-first))
	var workers errgroup.Group
	count := runtime.GOMAXPROCS(0)
	for w := range count {
		workers.Go(panics.Guard(func() error {
			for i := first + w; i < end && ctx.Err() == nil; i += count {
				batch, err := inputs.Slice(i*digestRows, min((i+1)*digestRows, rows))
				if err != nil {
					return err
				}
				sum := sumBatch(batch)
				copy(sums[2*(i-first):], sum[:])
			}
			return context.Cause(ctx)
		}))
	}
	return sums, workers.Wait()
}

// DigestOf returns the [Digest], given all the parts' sums in order.
func DigestOf(sums []uint32) string {
	digest := sha256.Sum256(raw.Bytes(sums))
	return hex.EncodeToString(digest[:])
}

func sumBatch[T sparse.Float](b *sparse.Batch[T]) (sum [2]uint32) {
	rows, _ := b.Dims()
	lo, hi := b.Start[0], b.Start[rows]
	index, value := b.Index[lo:hi], b.Value[lo:hi]
	zeros := slices.Contains(value, 0)
	if zeros {
		index, value = make([]int32, 0, hi-lo), make([]T, 0, hi-lo)
	}
	lengths := make([]int32, rows)
	for i := range rows {
		columns, values := b.Row(i)
		if !zeros {
			lengths[i] = int32(len(values))
			continue
		}
		for k, v := range values {
			if v != 0 {
				index, value = append(index, columns[k]), append(value, v)
				lengths[i]++
			}
		}
	}
	for _, part := range [][]byte{raw.Bytes(lengths), raw.Bytes(index), raw.Bytes(value)} {
		sum[0] = crc32.Update(sum[0], castagnoli, part)
		sum[1] = crc32.Update(sum[1], crc32.IEEETable, part)
	}
	return sum
}

package fold

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/internal/kernel/classify"
	"github.com/millrace-hpc/millrace/internal/memory/spare"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A duplicate is a row that was left out because it equals another.
type duplicate struct{ id, of int }

// Run does a job on folded layers, and computes identical rows once. It looks
// for them in the job's input, and before each of the ascending layers in
// mergeBefore, which costs a round trip through host memory. The output has every
// row that the device alone would give, with its neurons unfolded by classes.
func Run[T sparse.Float](ctx context.Context, device stage.Device[T], job stage.Job[T], mergeBefore []int, classes Classes, buffers spare.List[T]) (time.Duration, error) {
	var kernel time.Duration
	var duplicates []duplicate
	var held []T // the activations between one leg and the next
	defer func() { buffers.Put(held) }()
	leg := job
	for _, end := range append(slices.Clip(mergeBefore), job.End) {
		leg.In, duplicates = withoutDuplicates(leg.In, duplicates)
		leg.End, leg.IDsOnly, leg.Out = end, job.IDsOnly && end == job.End, job.Out
		if end < job.End || len(duplicates) > 0 || len(classes) > 0 {
			leg.Out = &stage.Rows[T]{Values: buffers.Get()}
		}
		spent, err := device.Run(ctx, leg)
		if err != nil {
			return 0, err
		}
		if kernel += spent; leg.Out == job.Out {
			return kernel, nil
		}
		buffers.Put(held)
		leg.First, leg.In, held = end, []stage.Rows[T]{*leg.Out}, leg.Out.Values
	}
	unfold(job.Out, leg.Out, duplicates, classes, job.IDsOnly)
	return kernel, nil
}

// Distinct returns the number of different rows.
func Distinct[T sparse.Float](rows *stage.Rows[T]) int {
	_, duplicates := withoutDuplicates([]stage.Rows[T]{*rows}, nil)
	return len(rows.IDs) - len(duplicates)
}

// A place is where a row lies among the parts of a job.
type place struct{ part, row int32 }

// withoutDuplicates cuts parts around the rows that repeat an earlier one, and
// appends those rows to duplicates. It copies no activations.
func withoutDuplicates[T sparse.Float](parts []stage.Rows[T], duplicates []duplicate) ([]stage.Rows[T], []duplicate) {
	suspects := candidates(parts)
	seed := maphash.MakeSeed()
	class, firsts := classify.Equal(len(suspects),
		func(i int) uint64 {
			index, value := entries(parts, suspects[i])
			return maphash.Bytes(seed, raw.Bytes(index)) ^ maphash.Bytes(seed, raw.Bytes(value))
		},
		func(i, j int) bool {
			indexI, valueI := entries(parts, suspects[i])
			indexJ, valueJ := entries(parts, suspects[j])
			return sameBits(indexI, indexJ) && sameBits(valueI, valueJ)
		})

	var kept []stage.Rows[T]
	next := 0
	for p := range parts {
		part, from := &parts[p], 0
		for ; next < len(suspects) && int(suspects[next].part) == p; next++ {
			if row, first := int(suspects[next].row), suspects[firsts[class[next]]]; first != suspects[next] {
				duplicates = append(duplicates, duplicate{part.IDs[row], parts[first.part].IDs[first.row]})
				kept, from = appendRange(kept, part, from, row), row+1
			}
		}
		kept = appendRange(kept, part, from, len(part.IDs))
	}
	return kept, duplicates
}

// candidates lists, in order, the rows that may have a duplicate: those whose quick
// hash another row shares, and by chance about one in 32 of the rest. Only these are
// compared in full, so where no row repeats, little of any row is read.
func candidates[T sparse.Float](parts []stage.Rows[T]) (alike []place) {
	rows := 0
	for _, part := range parts {
		rows += len(part.IDs)
	}
	hashes := make([]uint32, 0, rows)
	for p := range parts {
		for row := range parts[p].IDs {
			hashes = append(hashes, uint32(quickHash(entries(parts, place{int32(p), int32(row)}))))
		}
	}
	// Two bitmaps, with 32 bits for each row: the hashes seen once, and those seen again.
	seen := make([]struct{ once, again uint32 }, rows)
	cell := func(hash uint32) uint64 { return uint64(hash) * uint64(rows) >> 32 }
	for _, hash := range hashes {
		s, bit := &seen[cell(hash)], uint32(1)<<(hash%32)
		s.once, s.again = s.once|bit, s.again|s.once&bit
	}
	for p := range parts {
		for row, hash := range hashes[:len(parts[p].IDs)] {
			if seen[cell(hash)].again>>(hash%32)&1 != 0 {
				alike = append(alike, place{int32(p), int32(row)})
			}
		}
		hashes = hashes[len(parts[p].IDs):]
	}
	return alike
}

// quickHash hashes a few entries of a row.
func quickHash[T sparse.Float](index []int32, value []T) uint64 {
	const places = 4
	h := uint64(len(value))
	for k := 0; k < places && len(value) > 0; k++ {
		at := k * (len(value) - 1) / (places - 1)
		if len(index) > 0 {
			h ^= uint64(index[at]) << 24
		} else {
			h ^= math.Float64bits(float64(value[at]))
		}
		h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	}
	return h ^ h>>32
}

func entries[T sparse.Float](parts []stage.Rows[T], at place) (index []int32, value []T) {
	part := &parts[at.part]
	if part.Sparse != nil {
		return part.Sparse.Row(int(at.row))
	}
	return nil, part.Row(int(at.row))
}

func appendRange[T sparse.Float](parts []stage.Rows[T], of *stage.Rows[T], first, end int) []stage.Rows[T] {
	if first == end {
		return parts
	}
	part := stage.Rows[T]{Width: of.Width, IDs: of.IDs[first:end]}
	if of.Sparse != nil {
		batch := *of.Sparse
		batch.Start, part.Sparse = batch.Start[first:end+1], &batch
	} else {
		part.Values = of.Values[first*of.Width : end*of.Width]
	}
	return append(parts, part)
}

// unfold sets out to the computed rows and their duplicates, at full width.
func unfold[T sparse.Float](out, computed *stage.Rows[T], duplicates []duplicate, classes Classes, idsOnly bool) {
	type source struct{ id, row int }
	most := len(computed.IDs) + len(duplicates)
	sources, rowOf := make([]source, len(computed.IDs), most), make(map[int]int, most)
	for row, id := range computed.IDs {
		sources[row], rowOf[id] = source{id, row}, row
	}
	// A row may have become a duplicate itself after standing for others.
	for _, t := range slices.Backward(duplicates) {
		if row, live := rowOf[t.of]; live {
			sources, rowOf[t.id] = append(sources, source{t.id, row}), row
		}
	}
	slices.SortFunc(sources, func(a, b source) int { return cmp.Compare(a.id, b.id) })

	*out = stage.Rows[T]{Width: cmp.Or(len(classes), computed.Width), IDs: out.IDs[:0], Values: out.Values[:0]}
	for _, s := range sources {
		out.IDs = append(out.IDs, s.id)
		if _, found := slices.BinarySearch(computed.Overflowed, computed.IDs[s.row]); found {
			out.Overflowed = append(out.Overflowed, s.id)
		}
	}
	if idsOnly {
		return
	}
	out.Values = slices.Grow(out.Values, len(sources)*out.Width)
	for _, s := range sources {
		row := computed.Row(s.row)
		if len(classes) == 0 {
			out.Values = append(out.Values, row...)
		}
		for _, c := range classes {
			out.Values = append(out.Values, row[c])
		}
	}
}

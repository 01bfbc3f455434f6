package parquet

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
)

const (
	// The limits on one page, decompressed.
	maxPageBytes  = 1 << 30
	maxPageValues = 1 << 26
	// costOfValue is about how many bytes a page's value takes once it is decoded.
	costOfValue = 9
)

// measure returns about how much memory it takes to read each of some columns of row group g.
func (t *table) measure(g int, columns []*column) ([]int64, error) {
	group := &t.file.Metadata().RowGroups[g]
	costs, buffer := make([]int64, len(columns)), bufio.NewReaderSize(nil, 512)
	for k, c := range columns {
		var err error
		if costs[k], err = t.measureChunk(&group.Columns[c.leaf].MetaData, group.NumRows, buffer); err != nil {
			return nil, t.Fault(c.place, err)
		}
	}
	return costs, nil
}

// measureChunk checks the headers of a chunk's pages, since the decoder allocates whatever they claim.
func (t *table) measureChunk(chunk *format.ColumnMetaData, rows int64, buffer *bufio.Reader) (int64, error) {
	start := cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset)
	if start < 0 || chunk.TotalCompressedSize < 0 || chunk.TotalCompressedSize > t.file.Size()-start {
		return 0, damaged(errors.New("a column lies outside the file"))
	}
	var dictionary, largest, values int64
	for at, end := start, start+chunk.TotalCompressedSize; at < end; {
		section := io.NewSectionReader(t.file, at, end-at)
		buffer.Reset(section)
		var h format.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffer)).Decode(&h); err != nil {
			return 0, damaged(err)
		}
		read, _ := section.Seek(0, io.SeekCurrent) // which can't fail
		stored, plain := int64(h.CompressedPageSize), int64(h.UncompressedPageSize)
		count := int64(max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues, h.DictionaryPageHeader.V.NumValues))
		at += read - int64(buffer.Buffered()) + stored
		cost := stored + plain + costOfValue*count
		switch {
		case stored < 0 || plain < 0 || at > end:
			return 0, damaged(errors.New("a page lies outside its column"))
		case plain > maxPageBytes || count > maxPageValues || !compressed.Plausible(uint64(plain), uint64(stored)):
			return 0, fmt.Errorf("a page of %d values and %d bytes is over the limit; save the file with smaller row groups", count, plain)
		case h.Type == format.DictionaryPage:
			dictionary = max(dictionary, cost)
		default:
			largest, values = max(largest, cost), values+count
		}
	}
	if values != rows {
		return 0, damaged(fmt.Errorf("a column has %d values for %d rows", values, rows))
	}
	const buffers = 8 << 10
	return buffers + dictionary + largest, nil
}

// A cursor reads a column of a row group.
type cursor struct {
	*column
	values []pq.Value // the batch that was read last

	pages  pq.Pages
	page   pq.Page
	unread pq.ValueReader // of the page, or nil
}

// read puts the next rows in values.
func (c *cursor) read(rows int) (err error) {
	for filled, cloned := 0, 0; filled < rows; {
		if c.unread == nil {
			// Text points into its page, which is about to be used again.
			for ; cloned < filled; cloned++ {
				c.values[cloned] = c.values[cloned].Clone()
			}
			pq.Release(c.page)
			if c.page, err = c.pages.ReadPage(); err != nil {
				return err
			}
			c.unread = c.page.Values()
		}
		n, err := c.unread.ReadValues(c.values[filled:rows])
		switch filled += n; {
		case errors.Is(err, io.EOF):
			c.unread = nil
		case err != nil:
			return err
		case n == 0:
			return io.ErrNoProgress
		}
	}
	return nil
}

func (c *cursor) close() {
	pq.Release(c.page)
	c.pages.Close()
}

package vars

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Lookup returns the rows of a table that have some ids, in the order of ids, which may
// repeat. Each owner has published its share of the table under the name, with [PublishRows],
// and ownerOf says which rank has a row. Only the rows that are asked for travel, each once.
//
// Lookup asks those owners all at once, and waits for any that has not published yet. It
// doesn't count toward a fan-in, since an owner may not be asked at all. With no ids it asks
// none, and returns the zero Rows. An owner that lacks a row, or has it twice, gives an
// [OwnerError] that names the id. After any error there are no rows.
func Lookup[T collectives.Number](ctx context.Context, c *Client, ownerOf func(id int) int, name string, ids []int) (Rows[T], error) {
	route, err := c.route(ids, ownerOf)
	if err != nil {
		return Rows[T]{}, fmt.Errorf("looking up %q: %w", name, err)
	}
	shares, err := gather(route.owners, func(owner int) (Rows[T], error) {
		asked := route.asked[owner]
		v, err := c.upload(ctx, "Lookup", owner, message{verb: verbLookup, name: name, value: value{form: formOf[T](true)}}, asked)
		return Rows[T]{v.height, asked, raw.Slice[T](v.bytes)}, blame(owner, name, err)
	})
	if err != nil || len(shares) == 0 {
		return Rows[T]{}, err
	}
	first := shares[0]
	for i, share := range shares {
		if share.Height != first.Height || share.Width() != first.Width() {
			return Rows[T]{}, fmt.Errorf("looking up %q: rank %d has rows of a %d × %d matrix, but rank %d of a %d × %d one",
				name, route.owners[0], first.Height, first.Width(), route.owners[i], share.Height, share.Width())
		}
	}
	rows := Rows[T]{first.Height, slices.Clone(ids), make([]T, 0, len(ids)*first.Width())}
	for _, id := range ids {
		at := route.places[id]
		rows.Values = append(rows.Values, shares[at.owner].Row(at.row)...)
	}
	return rows, nil
}

// A route says whom a look-up asks for what.
type route struct {
	owners []int
	asked  map[int][]int // the ids, by rank
	places map[int]place // by id
}

// A place is an index into a route's owners, and one into what that owner is asked.
type place struct{ owner, row int }

func (c *Client) route(ids []int, ownerOf func(id int) int) (route, error) {
	r, order := route{asked: map[int][]int{}, places: map[int]place{}}, map[int]int{}
	if err := c.check(); err != nil {
		return r, err
	}
	if ownerOf == nil {
		return r, errors.New("the function that gives a row's owner is nil")
	}
	for _, id := range ids {
		if _, repeated := r.places[id]; repeated {
			continue
		}
		if id < 0 {
			return r, fmt.Errorf("the id %d is negative", id)
		}
		owner := ownerOf(id)
		if owner < 0 || owner >= c.group.Size() {
			return r, fmt.Errorf("row %d has the owner %d, which is outside 0..%d", id, owner, c.group.Size()-1)
		}
		if r.asked[owner] == nil {
			order[owner], r.owners = len(r.owners), append(r.owners, owner)
		}
		r.places[id], r.asked[owner] = place{order[owner], len(r.asked[owner])}, append(r.asked[owner], id)
	}
	return r, nil
}

// serveLookup receives the ids of a look-up, and sends their rows.
func (s *Server) serveLookup(ctx context.Context, r request, from *content) outcome {
	receiving, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.ctx, stop)() // a shutdown waits only for replies
	ids, _, err := collectives.Recv[int](receiving, as("Server", s.valuesKey(r.message)), r.peer)
	if err != nil {
		return untouched
	}
	reply := message{verb: replyValue}
	if reply.value, err = from.rows(r.form, ids); err != nil {
		reply = message{verb: replyRefused, name: err.Error()}
	}
	if collectives.Send(ctx, s.replyKey(r.message), r.peer, reply.encode()) != nil {
		return dropped
	}
	return replied
}

// An entry says which of a publication's rows has an id.
type entry struct{ id, row int }

func sortedEntries(ids []int) []entry {
	entries := make([]entry, len(ids))
	for row, id := range ids {
		entries[row] = entry{id, row}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.id, b.id) })
	return entries
}

// rows returns the rows that have some ids. The ids are left out, since the client knows them.
func (c *content) rows(want form, ids []int) (value, error) {
	table := decode(c.reply).value
	if table.form != want {
		return value{}, table.mismatch(want)
	}
	entries, rowBytes := c.entries(), len(table.bytes)/max(len(table.ids), 1)
	found := value{form: want, height: table.height, bytes: make([]byte, 0, len(ids)*rowBytes)}
	for _, id := range ids {
		i, held := slices.BinarySearchFunc(entries, id, func(e entry, id int) int { return cmp.Compare(e.id, id) })
		switch {
		case id >= table.height:
			return value{}, fmt.Errorf("row %d is outside 0..%d", id, table.height-1)
		case !held:
			return value{}, fmt.Errorf("row %d is not among the %d that this rank has published", id, len(entries))
		case i+1 < len(entries) && entries[i+1].id == id:
			return value{}, fmt.Errorf("row %d was published more than once", id)
		}
		found.bytes = append(found.bytes, table.bytes[entries[i].row*rowBytes:][:rowBytes]...)
	}
	return found, nil
}

package collectives

import "slices"

// Ranks that disagree on a group's members may never exchange a message, so
// they can't find that out from each other. Each therefore declares its list to
// a registrar, the first rank of the parent group, which speaks only on a conflict.

type declaration struct {
	Name    string
	Rank    int // within the parent group
	Members []int
}

// A registration is what the registrar knows of one name.
type registration struct {
	first    declaration
	conflict *GroupError
	untold   []int // the world ranks that declared it and have heard of no conflict
}

func (ch *channel) onDeclare(f *frame) {
	d := decodeNotice[declaration](f)
	ch.mu.Lock()
	r := ch.registry[f.id]
	if r == nil {
		r = &registration{first: d}
		ch.registry[f.id] = r
	}
	r.untold = append(r.untold, f.from)
	if r.conflict == nil && !slices.Equal(r.first.Members, d.Members) {
		r.conflict = &GroupError{d.Name, [2]int{r.first.Rank, d.Rank}, [2][]int{r.first.Members, d.Members}}
	}
	var tell []int
	conflict := r.conflict
	if conflict != nil {
		tell, r.untold = r.untold, nil
	}
	ch.mu.Unlock()
	for _, rank := range tell {
		ch.send(rank, frame{header: header{kind: frameConflict, id: f.id}, payload: encodeNotice(*conflict)})
	}
}

func (ch *channel) onConflict(f *frame) {
	conflict := decodeNotice[GroupError](f)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	g := ch.groups[f.id]
	g.conflict = &conflict
	for _, c := range ch.calls {
		if c.key.group == g {
			c.failLocked(g.conflict)
		}
	}
}

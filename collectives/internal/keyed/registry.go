package keyed

import "slices"

// Ranks that disagree on a group's members may never exchange a message, so they
// can't find that out from each other. Each therefore declares its list to a
// registrar, the first rank of the parent group, which replies only on a conflict.

type declaration struct {
	Name    string
	Rank    int // within the parent group
	Members []int
}

// A registration is what the registrar knows of one name.
type registration struct {
	first    declaration
	conflict *Conflict
	untold   []*peer // those that declared it and have heard of no conflict
}

// declare tells the registrar of a new subgroup of g.
func (g *Group) declare(sub *Group) {
	g.ch.send(g.ch.peer(g.WorldRank(0)), &frame{
		header:  header{kind: frameDeclare, id: sub.nameID},
		payload: encodeNotice(declaration{sub.name, g.rank, sub.parentRanks}),
	})
}

func (ch *Channel) onDeclare(f *frame) {
	d := decodeNotice[declaration](f)
	ch.mu.Lock()
	r := ch.registry[f.id]
	if r == nil {
		r = &registration{first: d}
		ch.registry[f.id] = r
	}
	r.untold = append(r.untold, f.from)
	if r.conflict == nil && !slices.Equal(r.first.Members, d.Members) {
		r.conflict = &Conflict{d.Name, [2]int{r.first.Rank, d.Rank}, [2][]int{r.first.Members, d.Members}}
	}
	var tell []*peer
	conflict := r.conflict
	if conflict != nil {
		tell, r.untold = r.untold, nil
	}
	ch.mu.Unlock()
	for _, p := range tell {
		ch.send(p, &frame{header: header{kind: frameConflict, id: f.id}, payload: encodeNotice(*conflict)})
	}
}

func (ch *Channel) onConflict(f *frame) {
	conflict := decodeNotice[Conflict](f)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	g := ch.groups[f.id]
	g.conflict = &conflict
	for _, c := range ch.calls {
		if c.group == g {
			c.failLocked(g.conflict)
		}
	}
}

package keyed

import "context"

// An inquiry asks ranks whether they have arrived at a key. A rank answers when the
// question is delivered, so it needn't be in any call. One that doesn't answer is
// stopped, dead or cut off.
type inquiry struct {
	asker   *Call
	answers map[int]answer // by world rank; guarded by ch.mu
}

type answer struct {
	Arrived bool
	Waiting []CallInfo // if not, up to maxWaiting of the calls that it is in instead
}

const maxWaiting = 8

// diagnoseDeadline explains why the call is still waiting. A send or receive knows
// whom it waits for without asking, which keeps a short deadline cheap.
func (c *Call) diagnoseDeadline() *Diagnosis {
	switch {
	case c.collective():
		return c.group.diagnose(c.key, c.signature)
	case c.signature.Root == AnyRank:
		return new(Diagnosis)
	}
	return &Diagnosis{Missing: []int{int(c.signature.Root)}}
}

// diagnose finds which ranks a call is missing, and what they are doing instead.
func (g *Group) diagnose(key string, s Signature) *Diagnosis {
	ranks := []int{int(s.Root)}
	if s.Kind.Collective() {
		ranks = ranks[:0]
		for rank := range g.size {
			if rank != g.rank {
				ranks = append(ranks, rank)
			}
		}
	}
	answers := g.inquire(key, s, ranks)
	d := &Diagnosis{Waiting: map[int][]CallInfo{}}
	for _, rank := range ranks {
		a, answered := answers[g.worldRank(rank)]
		if !a.Arrived {
			d.Missing = append(d.Missing, rank)
		}
		if !answered {
			d.Silent = append(d.Silent, rank)
		}
		if len(a.Waiting) > 0 {
			d.Waiting[rank] = a.Waiting
		}
	}
	return d
}

// inquire returns the answers that come within Config.InquiryTime, by world rank.
func (g *Group) inquire(key string, s Signature, ranks []int) map[int]answer {
	ch := g.ch
	ctx, cancel := context.WithTimeout(context.Background(), ch.config.InquiryTime)
	defer cancel()
	c := g.newCall(ctx, key, s) // only to wait with; it is never registered
	defer c.release()
	question := c.frame(frameInquire)
	question.id = ch.lastID.Add(1)
	q := &inquiry{c, map[int]answer{}}

	ch.mu.Lock()
	ch.inquiries[question.id] = q
	ch.mu.Unlock()
	for _, rank := range ranks {
		ch.send(g.worldRank(rank), question)
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	_ = c.awaitLocked(AnyRank, func() bool { return len(q.answers) == len(ranks) }) // a timeout leaves some silent
	delete(ch.inquiries, question.id)
	return q.answers
}

func (ch *Channel) onInquire(f *frame) {
	var a answer
	at := f.address()
	ch.mu.Lock()
	if spent := ch.spent[at]; spent != nil {
		a.Arrived = spent.arrived
	} else if box := ch.boxes[at]; box != nil && at.collective {
		a.Arrived = len(box.calls) > 0
	}
	for _, c := range ch.calls {
		if a.Arrived || len(a.Waiting) == maxWaiting {
			break
		}
		if !c.listening() {
			a.Waiting = append(a.Waiting, c.describe())
		}
	}
	ch.mu.Unlock()
	ch.send(f.from, &frame{header: header{kind: frameAnswer, id: f.id}, payload: encodeNotice(a)})
}

func (ch *Channel) onAnswer(f *frame) {
	a := decodeNotice[answer](f)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if q := ch.inquiries[f.id]; q != nil {
		q.answers[f.from] = a
		q.asker.signalLocked()
	}
}

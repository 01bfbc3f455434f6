package collectives

import "context"

// An inquiry asks ranks whether they have arrived at a key. They answer as
// frames are delivered, so idle ranks answer too.
type inquiry struct {
	asker   *call
	answers map[int]answer // by world rank; guarded by ch.mu
}

type answer struct {
	Arrived bool
	Waiting []Call
}

// missedDeadline explains why the call is still waiting. A send or receive knows
// that without asking, which keeps a short deadline cheap.
func (c *call) missedDeadline() *DeadlineError {
	if c.call.collective() {
		return c.ch.inquire(c.key, c.signature)
	}
	e := &DeadlineError{Group: c.key.group.name, Key: c.key.name}
	if c.root != AnyRank {
		e.Missing = []int{int(c.root)}
	}
	return e
}

// inquire finds which ranks a call is missing, and what they are doing instead.
func (ch *channel) inquire(key Key, s signature) *DeadlineError {
	g := key.group
	ranks := []int{int(s.root)}
	if s.call.collective() {
		ranks = ranks[:0]
		for rank := range g.size {
			if rank != g.rank {
				ranks = append(ranks, rank)
			}
		}
	}
	answers := ch.ask(key, s, ranks)
	e := &DeadlineError{Group: g.name, Key: key.name, Waiting: map[int][]Call{}}
	for _, rank := range ranks {
		a, answered := answers[g.worldRank(rank)]
		if !a.Arrived {
			e.Missing = append(e.Missing, rank)
		}
		if !answered {
			e.Silent = append(e.Silent, rank)
		}
		if len(a.Waiting) > 0 {
			e.Waiting[rank] = a.Waiting
		}
	}
	return e
}

func (ch *channel) ask(key Key, s signature, ranks []int) map[int]answer {
	ctx, cancel := context.WithTimeout(context.Background(), ch.inquiryTime)
	defer cancel()
	c := ch.newCall(ctx)
	defer c.release()
	c.key, c.signature = key, s
	question := c.frame(frameInquire)
	question.id = ch.lastID.Add(1)
	q := &inquiry{c, map[int]answer{}}

	ch.mu.Lock()
	ch.inquiries[question.id] = q
	ch.mu.Unlock()
	for _, rank := range ranks {
		ch.send(key.group.worldRank(rank), question)
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	_ = c.awaitLocked(AnyRank, func() bool { return len(q.answers) == len(ranks) }) // silence is an answer too
	delete(ch.inquiries, question.id)
	return q.answers
}

func (ch *channel) onInquire(f *frame) {
	var a answer
	at := f.address()
	ch.mu.Lock()
	if spent := ch.spent[at]; spent != nil {
		a.Arrived = spent.arrived
	} else if box := ch.boxes[at]; box != nil && at.collective {
		a.Arrived = len(box.calls) > 0
	}
	for _, c := range ch.calls {
		if a.Arrived || len(a.Waiting) == maxListed {
			break
		}
		if !c.passive() {
			a.Waiting = append(a.Waiting, c.describe(c.key, c.key.group.rank))
		}
	}
	ch.mu.Unlock()
	ch.send(f.from, frame{header: header{kind: frameAnswer, id: f.id}, payload: encodeNotice(a)})
}

func (ch *channel) onAnswer(f *frame) {
	a := decodeNotice[answer](f)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if q := ch.inquiries[f.id]; q != nil {
		q.answers[f.from] = a
		q.asker.signalLocked()
	}
}

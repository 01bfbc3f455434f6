package checker

import (
	"fmt"
	"time"
)

// fanOut is how many children a rank has in the tree. Each level takes a tenth of a second, so the tree is wide.
const fanOut = 8

// Children returns a rank's children in the tree that has rank 0 at its root.
func Children(rank, size int) (children []int) {
	for child := rank*fanOut + 1; child < min((rank+1)*fanOut+1, size); child++ {
		children = append(children, child)
	}
	return children
}

func parent(rank int) int { return (rank - 1) / fanOut }

// height returns the levels below a rank.
func height(rank, size int) (levels int) {
	for child := rank*fanOut + 1; child < size; child = child*fanOut + 1 {
		levels++
	}
	return levels
}

// A wish is a set of reasons for a survey.
type wish uint8

const (
	check wish = 1 << iota // to look for mistakes
	show                   // to print the picture
)

type question struct {
	ID      uint64
	Picture bool // for the user, who wants to know of every rank
	Last    bool // every rank has returned, and is sure to answer
	Audit   audit
}

// An answer holds the states of a subtree, less those of ranks that are too slow.
type answer struct {
	ID    uint64
	Ranks []rankState
}

// A round is a survey for which this rank awaits its children.
type round struct {
	question
	began   time.Duration
	missing int
	ranks   []rankState
}

type surveyor struct {
	current *round
	// wished is what this subtree has asked for since the last question, and wishedAt when it last said so.
	wished   wish
	wishedAt time.Duration
	// A signal to every rank reaches them at about the same time. So those that come before showAt are taken for the same one.
	showAt time.Duration
	// aloneAt is when this rank, having had a signal but no question, shows its own state. Zero is never.
	aloneAt time.Duration

	// These are rank 0's.
	surveys uint64
	nextAt  time.Duration
}

const (
	levelTime    = time.Second // for each level of the tree to answer
	signalSpread = 2 * time.Second
	askAgain     = 5 * time.Second
)

// Show has the picture of the job printed.
func (c *Checker) Show() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clock >= c.survey.showAt {
		c.survey.aloneAt = c.clock + askAgain
		c.ask(show)
	}
}

// ask passes a wish towards rank 0, unless the same is on its way.
func (c *Checker) ask(w wish) {
	s := &c.survey
	if c.clock < s.showAt {
		w &^= show
	}
	if w == 0 || w&^s.wished == 0 && c.clock-s.wishedAt < askAgain {
		return
	}
	if s.wished, s.wishedAt = s.wished|w, c.clock; c.Rank != 0 {
		c.send(parent(c.Rank), message{Ask: s.wished})
	}
}

// advanceSurvey gives up on ranks that don't answer, and has rank 0 begin a survey that is wished for.
func (c *Checker) advanceSurvey() {
	s := &c.survey
	if r := s.current; r != nil && !r.Last && c.clock-r.began > levelTime*time.Duration(height(c.Rank, c.Size)) {
		c.finishRound()
	}
	if s.aloneAt != 0 && c.clock >= s.aloneAt {
		s.aloneAt = 0
		own := newPicture(c.Size, []rankState{c.state(question{Picture: true})}, 0)
		c.Job.Print(fmt.Sprintf("rank 0 has not asked for the picture of the job, and may be stopped. This rank knows only itself:%s", own.list([]int{c.Rank})))
	}
	if c.Rank != 0 || c.judge.concluding {
		return
	}
	if c.judge.held != nil && c.clock >= c.judge.heldUntil {
		c.fail(*c.judge.held)
	}
	if s.current == nil && s.wished != 0 && c.clock >= s.nextAt {
		c.begin(question{Picture: s.wished&show != 0})
	}
}

func (c *Checker) begin(q question) {
	c.survey.surveys++
	q.ID = c.survey.surveys
	c.onQuestion(q)
}

func (c *Checker) onQuestion(q question) {
	s := &c.survey
	if s.wished &^= check; q.Picture {
		s.wished, s.showAt, s.aloneAt = 0, c.clock+signalSpread, 0
	}
	children := Children(c.Rank, c.Size)
	for _, child := range children {
		c.send(child, message{Question: &q})
	}
	if s.current = (&round{q, c.clock, len(children), []rankState{c.state(q)}}); len(children) == 0 {
		c.finishRound()
	}
}

func (c *Checker) onAnswer(a *answer) {
	if r := c.survey.current; r != nil && r.ID == a.ID {
		r.ranks = append(r.ranks, a.Ranks...)
		if r.missing--; r.missing == 0 {
			c.finishRound()
		}
	}
}

func (c *Checker) finishRound() {
	r := c.survey.current
	if c.survey.current = nil; c.Rank != 0 {
		c.send(parent(c.Rank), message{Answer: &answer{r.ID, r.ranks}})
		return
	}
	// Rank 0 reads every rank's state, so a large job is surveyed less often.
	c.survey.nextAt = c.clock + time.Second/2 + time.Duration(c.Size)*time.Millisecond/4
	c.conclude(r.question, newPicture(c.Size, r.ranks, c.clock-r.began))
}

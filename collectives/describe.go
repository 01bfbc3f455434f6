package collectives

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/gobs"
)

// A Call describes one rank's call, for people to read.
type Call struct {
	Group, Key string
	Rank       int       // the caller, within Group
	Kind       string    // the function, such as "AllReduce"
	Type       string    // the element type, or for example "string value"; empty for a barrier
	Length     int       // the elements passed; -1 where ranks may differ
	Op         Op        // zero unless the call is a reduction
	Root       int       // the root, or the peer of a send or receive; -1 if there is none
	Since      time.Time // when a pending call began; zero in an error
}

func describe(info keyed.CallInfo) Call {
	c := Call{
		Group: info.Group, Key: info.Key, Rank: info.Rank, Since: info.Since,
		Kind: kindNames[info.Kind], Length: info.Length, Op: Op(info.Op), Root: int(info.Root),
	}
	switch {
	case info.Role != "":
		c.Kind, c.Length = info.Role, none
	case info.Element == keyed.Encoded:
		c.Type, c.Length = gobs.Type(info.Length).String()+" value", none
	case info.Element != 0:
		c.Type = element.ID(info.Element).String()
	}
	return c
}

func describeAll(infos []keyed.CallInfo) []Call {
	calls := make([]Call, len(infos))
	for i, info := range infos {
		calls[i] = describe(info)
	}
	return calls
}

// String returns, for example: Reduce(3 float32, sum, root 0) on key "loss".
func (c Call) String() string {
	return fmt.Sprintf("%s on %s", c.arguments(), keyText(c.Group, c.Key))
}

func (c Call) arguments() string {
	var words []string
	switch {
	case c.Length != none:
		words = append(words, fmt.Sprintf("%d %s", c.Length, c.Type))
	case c.Type != "":
		words = append(words, c.Type)
	}
	if c.Op != 0 {
		words = append(words, c.Op.String())
	}
	if c.Root != none {
		role := "root"
		switch c.Kind {
		case kindNames[keyed.KindSend]:
			role = "to"
		case kindNames[keyed.KindRecv]:
			role = "from"
		}
		words = append(words, fmt.Sprintf("%s %d", role, c.Root))
	}
	return fmt.Sprintf("%s(%s)", c.Kind, strings.Join(words, ", "))
}

func keyText(group, key string) string {
	if group == keyed.WorldName {
		return fmt.Sprintf("key %q", key)
	}
	return fmt.Sprintf("key %q of group %q", key, group)
}

// ranksText returns, for example, "rank 5" or "ranks 0, 1, 4-9".
func ranksText(ranks []int) string {
	if len(ranks) == 1 {
		return fmt.Sprintf("rank %d", ranks[0])
	}
	var runs []string
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		if n < 3 {
			runs, ranks = append(runs, fmt.Sprint(ranks[0])), ranks[1:]
		} else {
			runs, ranks = append(runs, fmt.Sprintf("%d-%d", ranks[0], ranks[n-1])), ranks[n:]
		}
	}
	return "ranks " + strings.Join(runs, ", ")
}

package vars

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// A verb says what a message asks for, or answers.
//
// A client sends a fetch, a look-up or a push, with a new id, and the server sends one reply,
// on a key that contains that id. It holds back the reply to a fetch or a look-up until the
// name is published, and to a push until the push has joined a round.
//
// The values of a push, or the row ids of a look-up, follow on a key of their own, and the server
// receives them only when it is ready for them. Until then the channel leaves them with the client.
//
// A client that gives up cancels its request, and is told whether the reply had gone.
// So no message is left unreceived, and no value travels for nothing.
type verb int

const (
	verbFetch      verb = iota
	verbPush            // id is followed by size bytes
	verbLookup          // id is followed by the ids of rows, which must have this form
	verbCancel          // forget request id, and say so on its cancel key
	verbDiscard         // receive and drop what followed request id, which has failed; no reply
	verbConfirm         // the client has the value of publication id, and counts toward its fan-in; no reply
	replyValue          // the value of publication id; or the rows of a look-up
	replyDone           // the push has joined a round; to a cancel: the reply had been sent
	replyRefused        // what followed the request was received, and is refused for the reason that is in place of a name
	replyCancelled      // to a cancel: there will be no reply
	replyDropped        // the same, but what followed the request has been received
	replyStopped        // the server has been shut down
)

// tookValues reports whether a reply says that what followed its request has been received.
func (v verb) tookValues() bool { return v != replyCancelled && v != replyStopped }

type message struct {
	verb verb
	id   int
	size int
	name string
	value
}

// A message travels as a slice of ints, here called words. These come first, and
// then the row ids, the values and the name.
const (
	wordVerb = iota
	wordID
	wordSize
	wordElement
	wordSparse
	wordHeight
	wordRows
	wordBytes
	wordName
	headerWords
)

// encode returns words, and not bytes, so that the values arrive aligned.
func (m message) encode() []int {
	words := make([]int, headerWords+len(m.ids)+(len(m.bytes)+len(m.name)+7)/8)
	words[wordVerb], words[wordID], words[wordSize] = int(m.verb), m.id, m.size
	words[wordElement], words[wordHeight] = int(m.element), m.height
	words[wordRows], words[wordBytes], words[wordName] = len(m.ids), len(m.bytes), len(m.name)
	if m.sparse {
		words[wordSparse] = 1
	}
	copy(words[headerWords:], m.ids)
	rest := raw.Bytes(words[headerWords+len(m.ids):])
	copy(rest[copy(rest, m.bytes):], m.name)
	return words
}

// decode returns a message that shares the memory of words.
func decode(words []int) message {
	rows, size := words[wordRows], words[wordBytes]
	rest := raw.Bytes(words[headerWords+rows:])
	return message{
		verb: verb(words[wordVerb]),
		id:   words[wordID],
		size: words[wordSize],
		name: string(rest[size:][:words[wordName]]),
		value: value{
			form:   form{reflect.Kind(words[wordElement]), words[wordSparse] != 0},
			height: words[wordHeight],
			ids:    words[headerWords:][:rows:rows],
			bytes:  rest[:size],
		},
	}
}

func receive(ctx context.Context, key collectives.Key, from int) (message, int, error) {
	words, sender, err := collectives.Recv[int](ctx, key, from)
	if err != nil {
		return message{}, sender, err
	}
	return decode(words), sender, nil
}

func withRole(key collectives.Key, role keyed.Role) collectives.Key {
	keyed.SetRole(&key, role)
	return key
}

// as names the calls with a key after a function of this package, for stall
// warnings and [collectives.Group.Pending].
func as(function string, key collectives.Key) collectives.Key {
	return withRole(key, keyed.Role{Name: function})
}

// unwatched marks the calls with a key as ones that may wait for ever. Either that
// is their job, or another call is reported on their behalf.
func unwatched(key collectives.Key) collectives.Key {
	return withRole(key, keyed.Role{Background: true})
}

// A service is a group and a server name. Clients and servers with the same one
// talk to each other.
type service struct {
	group *collectives.Group
	name  string
}

// requestKey takes only short messages, so that no client can hold up another.
func (s service) requestKey() collectives.Key { return s.group.Key("vars/" + s.name + "/requests") }

// key mentions the variable only for the sake of errors and stall warnings.
func (s service) key(name, suffix string) collectives.Key {
	return s.group.Key(fmt.Sprintf("vars/%s/%.100s%s", s.name, name, suffix))
}

func (s service) replyKey(m message) collectives.Key { return s.key(m.name, fmt.Sprintf("#%d", m.id)) }

func (s service) valuesKey(m message) collectives.Key {
	return s.key(m.name, fmt.Sprintf("#%d values", m.id))
}

func (s service) cancelKey(m message) collectives.Key {
	return s.key(m.name, fmt.Sprintf("#%d cancel", m.id))
}

// guard runs f, and aborts the channel if it panics, since some rank may be
// waiting for what f was to send.
func (s service) guard(f func()) {
	if err := panics.Catch(func() error { f(); return nil }); err != nil {
		s.group.Abort(fmt.Errorf("variable server %q: %w", s.name, err))
	}
}

func (s service) check() error {
	const maxName = 256
	if s.group.Size() == 0 {
		return errors.New("the group is nil or zero; get one from collectives.Open or collectives.Run")
	}
	if len(s.name) > maxName {
		return fmt.Errorf("the server's name has %d bytes, and the limit is %d", len(s.name), maxName)
	}
	return nil
}

package vars

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// A verb says what a message asks for, or answers.
//
// A client sends a fetch or a push, with a new id, and the server sends exactly one
// reply, on a key that contains that id. It does so even if the client cancels, so
// no message is ever left unreceived. The server holds back the reply to a fetch
// until the name is published, and to a push until the push has joined a round.
type verb int

const (
	verbFetch verb = iota
	verbPush
	verbCancel   // reply to request id now, with replyDone, if it is still held back
	verbConfirm  // the client has the value of publication id, and counts toward its fan-in; no reply
	replyValue   // the value of publication id
	replyDone    // the push has joined a round, or the request was cancelled
	replyStopped // the server has been shut down
)

type message struct {
	verb verb
	id   int
	name string
	value
}

// A message travels as a slice of ints, here called words. These come first, and
// then the row ids, the values and
// the name.
const (
	wordVerb = iota
	wordID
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
	words[wordVerb], words[wordID] = int(m.verb), m.id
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

// A service is a group and a server name. Clients and servers with the same one
// talk to each other.
type service struct {
	group *collectives.Group
	name  string
}

// Pushes have a key of their own, so that a large one delays no fetch.

func (s service) fetchKey() collectives.Key { return s.group.Key("vars/" + s.name + "/fetch") }

func (s service) pushKey() collectives.Key { return s.group.Key("vars/" + s.name + "/push") }

// replyKey mentions the variable only for the sake of errors and stall warnings.
func (s service) replyKey(request message) collectives.Key {
	return s.group.Key(fmt.Sprintf("vars/%s/%.100s#%d", s.name, request.name, request.id))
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

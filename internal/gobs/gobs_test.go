package gobs_test

import (
	"encoding/gob"
	"math/big"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/gobs"
)

type task struct {
	Name  string
	Next  *task
	Costs map[string][]float64
}

func survives[T any](t *testing.T, values ...T) {
	t.Helper()
	for _, value := range values {
		encoded, err := gobs.Encode(value)
		require.NoError(t, err)
		decoded, err := gobs.Decode[T](encoded)
		require.NoError(t, err)
		require.Equal(t, value, decoded)
	}
}

func TestValuesSurvive(t *testing.T) {
	survives(t, 0, -7)
	survives(t, "", "text")
	survives(t, struct{}{})
	survives(t, nil, new(int), new(3))
	survives(t, nil, map[string]int{}, map[string]int{"a": 1})
	survives(t, nil, []string{"", "b"})
	survives[any](t, nil, 1.5, "text")
	survives(t, nil, &task{}, &task{"a", &task{Name: "b"}, map[string][]float64{"c": {1}}})
}

type panicsEncoding struct{}

func (panicsEncoding) GobEncode() ([]byte, error) { panic("in the encoder") }

type panicsDecoding struct{}

func (panicsDecoding) GobEncode() ([]byte, error) { return []byte{1}, nil }
func (*panicsDecoding) GobDecode([]byte) error    { panic("in the decoder") }

func errOf[T any](_ T, err error) error { return err }

func TestFailuresAreErrors(t *testing.T) {
	require.ErrorContains(t, errOf(gobs.Encode(func() {})), "cannot encode a func()")
	require.ErrorContains(t, errOf(gobs.Encode([]*task{nil})), "nil element")
	require.ErrorContains(t, errOf(gobs.Encode[any](task{})), "not registered")
	require.ErrorContains(t, errOf(gobs.Encode(new(*task))), "cannot encode")
	require.ErrorContains(t, errOf(gobs.Encode(panicsEncoding{})), "in the encoder")

	encoded, err := gobs.Encode(panicsDecoding{})
	require.NoError(t, err)
	require.ErrorContains(t, errOf(gobs.Decode[panicsDecoding](encoded)), "in the decoder")
	require.ErrorContains(t, errOf(gobs.Decode[string](encoded)), "cannot decode a string")
	require.ErrorContains(t, errOf(gobs.Decode[int](nil)), "from 0 bytes")
}

type (
	particle struct {
		Name string
		mass float64
	}
	optional struct {
		Seed  *int
		Names *[]string
		When  *time.Time
		Done  func()
	}
	stamped struct {
		time.Time
		Text string
	}
	restamped struct{ stamped }
	// ownStamp has an encoder of its own, which covers both fields.
	ownStamp struct {
		time.Time
		flag byte
	}
	locked struct {
		mu    sync.Mutex
		Name  string
		cache map[string]int
	}
)

func (s ownStamp) GobEncode() ([]byte, error) {
	encoded, err := s.Time.GobEncode()
	return append(encoded, s.flag), err
}

func (s *ownStamp) GobDecode(encoded []byte) error {
	s.flag = encoded[len(encoded)-1]
	return s.Time.GobDecode(encoded[:len(encoded)-1])
}

func TestValuesArriveWholeOrAreRefused(t *testing.T) {
	gob.Register(particle{})
	gob.Register([]any{})
	heavy, noon := particle{"a", 1}, time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	ring, nest := &task{}, []any{nil}
	ring.Next, nest[0] = &task{Next: ring}, nest
	for want, errs := range map[string][]error{
		"field mass of gobs_test.particle is unexported": {
			errOf(gobs.Encode(heavy)), errOf(gobs.Encode(&heavy)), errOf(gobs.Encode([]particle{{}, heavy})),
			errOf(gobs.Encode(map[particle]int{heavy: 1})), errOf(gobs.Encode(map[int][1]*particle{0: {&heavy}})),
			errOf(gobs.Encode(struct{ Extra any }{[]any{1, heavy}})),
		},
		"field x of struct { x int } is unexported":     {errOf(gobs.Encode([]struct{ x int }{{1}}))},
		"field particle of":                             {errOf(gobs.Encode(struct{ particle }{particle{Name: "a"}}))},
		"field Done of gobs_test.optional holds":        {errOf(gobs.Encode(optional{Done: func() {}}))},
		"field Seed of gobs_test.optional points to a":  {errOf(gobs.Encode(optional{Seed: new(0)}))},
		"field Names of gobs_test.optional points to a": {errOf(gobs.Encode(optional{Names: &[]string{}}))},
		"field Text of gobs_test.stamped would be":      {errOf(gobs.Encode(stamped{noon, "a"})), errOf(gobs.Encode(restamped{stamped{noon, "a"}}))},
		"contains itself":                               {errOf(gobs.Encode(ring)), errOf(gobs.Encode(nest))},
	} {
		for _, err := range errs {
			require.ErrorContains(t, err, want)
		}
	}

	survives(t, particle{Name: "a"})
	survives(t, optional{}, optional{Seed: new(1), Names: &[]string{""}, When: new(time.Time)})
	survives(t, []*int{new(0)})
	survives(t, stamped{Time: noon})
	survives(t, map[string]*big.Int{"a": big.NewInt(7)})
	survives(t, []ownStamp{{noon, 1}})
	var chain *task
	for range 1000 {
		chain = &task{Next: chain}
	}
	survives(t, []*task{chain, chain})

	held := &locked{Name: "a"}
	held.mu.Lock()
	defer held.mu.Unlock()
	require.NoError(t, errOf(gobs.Encode(held)))
	held.cache = map[string]int{"a": 1}
	require.ErrorContains(t, errOf(gobs.Encode(held)), "field cache")
}

func TestTypesAreToldApart(t *testing.T) {
	type twin task
	all := []gobs.Type{
		gobs.TypeOf[int](), gobs.TypeOf[int64](), gobs.TypeOf[float64](), gobs.TypeOf[time.Duration](), gobs.TypeOf[any](),
		gobs.TypeOf[[]int](), gobs.TypeOf[[1]int](), gobs.TypeOf[task](), gobs.TypeOf[twin](), gobs.TypeOf[[]task](),
	}
	{
		type task struct{ Name string } // as another program might declare it
		all = append(all, gobs.TypeOf[task](), gobs.TypeOf[[]task]())
	}
	for i, id := range all {
		require.NotContains(t, all[:i], id)
	}
	require.Equal(t, gobs.TypeOf[task](), gobs.TypeOf[*task]())
	require.Equal(t, "gobs_test.task", gobs.TypeOf[*task]().String())
	require.Regexp(t, "^struct#[0-9a-f]{6}$", (gobs.TypeOf[task]() ^ 1<<20).String())
}

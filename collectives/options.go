package collectives

import (
	"log/slog"
	"time"
)

// An Option changes a setting of [Open] or [Run]. Give every rank the same.
type Option func(*settings)

type settings struct {
	stall  time.Duration
	logger *slog.Logger
	budget int
	arena  int

	// Only tests change these, as to reach the large algorithms with tiny buffers.
	inquiryTime time.Duration // the longest wait for answers; live ranks take milliseconds
	small       int           // the most bytes that ride along with a collective's opening
	segment     int           // bytes a rank that a large reduction takes at a time
	staging     int           // shared bytes for copies of private buffers
	reach       reach
}

func newSettings(options []Option) settings {
	s := settings{
		stall:       time.Minute,
		logger:      slog.Default(),
		budget:      4 << 20,
		arena:       16 << 30,
		inquiryTime: time.Second,
		small:       16 << 10,
		segment:     1 << 20,
		staging:     64 << 20,
		reach:       reachAll,
	}
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	return s
}

// WithStallWarning sets how long a call may wait before it logs, once, whom it
// waits for. The default is a minute, and zero means never. A receive from
// [AnyRank] never logs, since that is how a server waits for work.
func WithStallWarning(after time.Duration) Option {
	return func(s *settings) { s.stall = after }
}

// WithLogger sets where stall warnings go. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) {
		if logger != nil && logger.Handler() != nil {
			s.logger = logger
		}
	}
}

// WithBudget sets how many bytes a rank may have sent to one peer that the peer
// has not yet received. Past it, [Send] waits for the matching receive. The
// default is 4 MiB.
func WithBudget(bytes int) Option {
	return func(s *settings) { s.budget = bytes }
}

// WithSharedMemory sets how many bytes [AllocShared] can place in node-shared
// memory on each rank. The default is 16 GiB, which costs only address space
// until it is allocated. Zero turns shared memory off altogether, so that every
// message goes through MPI.
func WithSharedMemory(bytes int) Option {
	return func(s *settings) { s.arena = bytes }
}

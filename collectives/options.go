package collectives

import (
	"log/slog"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// An Option changes a setting of [Open] or [Run]. Give every rank the same.
type Option func(*settings)

type settings struct {
	stall      time.Duration
	logger     *slog.Logger
	budget     int
	memory     transport.Config
	censusTime time.Duration // the longest wait for a rank to say where it is; a live one takes milliseconds
	tuning
}

// tuning holds the sizes, in bytes, at which algorithms change method. They decide
// the order of a reduction's arithmetic, so only tests change the sizes, to reach the
// large methods with tiny buffers.
type tuning struct {
	maxInline int  // the most that travels within a collective's handshake
	segment   int  // how much of a large reduction is done at a time, for each rank
	byHost    bool // large reductions combine within each host first
}

func newSettings(options []Option) settings {
	s := settings{
		stall:      time.Minute,
		logger:     slog.Default(),
		budget:     4 << 20,
		memory:     transport.Config{Arena: 16 << 30, Staging: 64 << 20, Access: transport.PrivateAccess},
		censusTime: time.Second,
		tuning:     tuning{maxInline: 16 << 10, segment: 1 << 20},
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
// default is 4 MiB. Where a rank has more than 64 peers, they share 64 budgets equally.
func WithBudget(bytes int) Option {
	return func(s *settings) { s.budget = bytes }
}

// WithSharedMemory sets how many bytes [AllocShared] can place in node-shared
// memory on each rank. The default is 16 GiB, which costs neither memory nor
// address space until it is allocated. Zero turns shared memory off altogether, so that every
// message goes through MPI.
func WithSharedMemory(bytes int) Option {
	return func(s *settings) { s.memory.Arena = bytes }
}

// WithReduceByHost makes a large [AllReduce] or [Reduce] combine the values of each
// host's ranks first, so that the least possible crosses the network. Every rank
// still gets the same bits, but they then depend on which ranks share a host.
func WithReduceByHost() Option {
	return func(s *settings) { s.byHost = true }
}

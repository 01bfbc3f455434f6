package transport

import (
	"unsafe"

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
)

// A sharedLoan is a loan between two processes of one host. Each has its own
// sharedLoan, with the same terms. The borrower gets at the buffer in one of
// three ways:
//
//   - If it is in the lender's arena, the borrower maps it.
//   - The lender may stage it: copy it into shared memory, and lend the copy.
//   - The kernel may copy it out of the lender's private memory.
type sharedLoan struct {
	loanTerms
	link   *sharedLink
	staged []byte // the lender's staged copy, if it made one
}

// loanTerms are what the lender sends to the borrower, as their own bytes.
type loanTerms struct {
	shm.Loan
	address uintptr // of the buffer, in the lender's process
	offset  int     // of the buffer in the lender's region, or zero if it is private
}

func (t *loanTerms) encode() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(t)), unsafe.Sizeof(*t))
}

func (l *sharedLink) decodeLoan(b []byte) *sharedLoan {
	return &sharedLoan{loanTerms: *(*loanTerms)(unsafe.Pointer(&b[0])), link: l}
}

// maxStagedByChoice is the largest buffer that is staged although the kernel
// could copy it. Two copies through the cache beat the kernel's one, since it must
// pin every page. That holds only if the buffer is read soon.
const maxStagedByChoice = 4 << 20

func (l *sharedLink) Lend(data []byte, soon bool) Loan {
	if len(data) == 0 {
		return nil
	}
	loan, ok := l.own.Lend()
	if !ok {
		return nil
	}
	var staged []byte
	if !l.own.Holds(data) && (!l.readable || soon && len(data) <= maxStagedByChoice) {
		if staged = l.own.Stage(data); staged != nil {
			data = staged
		} else if !l.readable {
			l.own.Reclaim(loan)
			return nil
		}
	}
	return &sharedLoan{loanTerms{loan, shm.Address(data), l.own.Offset(data)}, l, staged}
}

func (l *sharedLoan) Reclaim() bool {
	unread := l.link.own.Reclaim(l.Loan)
	if l.staged != nil {
		l.link.own.Unstage(l.staged)
	}
	return unread
}

func (l *sharedLoan) Read(to Sink) (bool, error) {
	lender := l.link.peer
	if !lender.Lent(l.Loan) {
		return false, nil
	}
	// A buffer that was reclaimed meanwhile may be unmapped, which is no failure.
	if err := l.copyTo(to); err != nil && lender.Lent(l.Loan) {
		return false, err
	}
	return lender.Settle(l.Loan), nil
}

func (l *sharedLoan) copyTo(to Sink) error {
	peer, size := l.link.peer, len(to.Bytes)
	if view := peer.View(l.offset, size); view != nil {
		for at := 0; at < size; at += pieceSize {
			to.Put(at, view[at:min(at+pieceSize, size)])
		}
		return nil
	}
	if to.Combine == nil {
		return l.readAt(to.Bytes, 0)
	}
	scratch := GetBuffer(pieceSize)
	defer scratch.Release()
	for at := 0; at < size; at += pieceSize {
		piece := scratch.Bytes[:min(pieceSize, size-at)]
		if err := l.readAt(piece, at); err != nil {
			return err
		}
		to.Put(at, piece)
	}
	return nil
}

// readAt has the kernel copy part of a buffer that is not mapped here.
func (l *sharedLoan) readAt(dst []byte, at int) error {
	if l.offset != 0 {
		return l.link.peer.ReadAt(dst, l.offset+at)
	}
	return l.link.peer.Read(dst, l.address+uintptr(at))
}

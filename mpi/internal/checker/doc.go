// Package checker finds the mistakes that no rank can see alone: collectives on which
// the ranks disagree, and waits that can never end. It knows nothing of MPI. Package mpi tells
// it of calls and waits, and carries its messages.
//
// # Collectives
//
// A rank notes each collective in its communicator's [Log], at a cost of a byte. A few times a second it
// sends the new notes to the communicator's next rank, which compares them with its own. If any two
// ranks differ, then so do two neighbours on that ring. No call ever waits for this.
//
// The ranks of a "v" collective have different counts by design. Those go into a ledger; see ledger.go.
//
// # Surveys
//
// A rank that has found a mistake, or has waited for a few seconds, asks rank 0 for a survey.
// All three messages follow one tree, so a rank handles only a few, however large the job is:
//
//	       ask                 question               answer
//	        0                     0                     0
//	      ↗                     ↙   ↘                 ↗   ↖
//	    1      2              1       2             1       2
//	  ↗                     ↙   ↘                 ↗   ↖
//	3    4                3       4             3       4
//
// From the answers rank 0 has a picture of the job: who waits for whom. It alone draws conclusions
// and prints them. Whatever it can't be sure of counts as able to go on: a rank that
// computes, that does not answer, or that waits with a deadline.
//
// # Giving way
//
// A rank that fails runs its deferred calls before Main can see the error, and a Close among them
// waits for the other ranks. So where a mistake involves a Close or a Free, rank 0 first has those calls
// give way on every rank. It prints the mistake only if no rank then reports an error of its own.
package checker

// Package keyed is the protocol of the data channel. It matches calls by group and
// key, moves their bytes over the links of package transport, and explains a call
// that can't finish. It knows no element type and no collective's algorithm.
//
// # Calls
//
// Each rank has one [Channel], which its groups share. A send, a receive or a
// collective is a [Call], which runs on its caller's goroutine from [Group.Begin]
// to [Call.End]. In between, a send calls [Call.SendMessage] and a receive calls
// [Call.RecvMessage]. A collective is written with these methods:
//
//	Handshake  meet the other ranks, check that all made the same call, and merge a few inline bytes
//	Post       start to send a buffer to one rank
//	Recv       wait for what one rank posted, and copy or combine it into a buffer
//	Flush      wait until the posted buffers may be changed again
//
// # Messages
//
// A message goes to the mailbox of its group and key, and waits there for a call.
// It travels in one of three ways, by its length.
//
// A short message is eager: it travels whole, in one frame.
//
// A long message goes by rendezvous: its bytes stay with the sender until a call wants them.
// Within a host, the sender lends its buffer, which the receiver reads in place. Otherwise
// it sends a stream of chunks.
//
//	sender                      receiver
//	request-to-send   ------>   waits in the mailbox
//
//	if the request carries a loan of the buffer:
//	                            reads the buffer in place
//	                  <------   received
//	or else a stream:
//	                  <------   clear-to-send, renewed as chunks arrive
//	chunk, chunk ...  ------>
//	stream-end        ------>
//	                  <------   received, unless it is a collective
//
// Between hosts a round trip is slow, so a message of medium length is early: its stream
// follows the request at once, with no clear-to-send.
//
// Eager and early messages are sent ahead of their receive, and take memory at the receiver.
// A budget limits that memory; see budget.go. Once the budget is used up they too go by
// rendezvous, and in the end even requests to send are refused; see refuse.go.
//
// # Giving up
//
// A call that is cancelled waits for no other rank.
//
//   - A send withdraws its request to send. The receiver acknowledges that, which lets the
//     sender limit how many withdrawals pile up for a rank that has stopped.
//   - A receive puts its message back in the mailbox, for the next receive.
//   - A collective spends its key: on every member, later collectives on the key fail.
//     They would otherwise take the messages that this one left behind.
//
// At a deadline, or after a long wait, a census finds which ranks are missing, and what
// they are waiting in instead.
//
// No rank ever sends to all the others. What all must hear is flooded from neighbour to
// neighbour, and ranks close in waves over a tree.
//
// # Locks
//
// Frames are handled on whichever goroutine delivers them, in the methods named
// on…, which never wait. Channel.mu guards nearly everything. It is never held
// while sending, since a link may deliver the frame, and a reply, before it returns.
package keyed

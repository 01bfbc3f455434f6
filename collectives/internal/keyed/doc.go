// Package keyed is the protocol of the data channel. It matches calls by group and
// key, moves their bytes over the links of package transport, and explains a call
// that can't finish. It knows no element type and no collective's algorithm.
//
// # Calls
//
// Each rank has one [Channel], which its groups share. A send, a receive or a
// collective is a [Call], which runs on its caller's goroutine from [Group.Begin]
// to [Call.End]. In between, a send is [Call.SendMessage] and a receive is
// [Call.RecvMessage]. A collective is written with these verbs:
//
//	Handshake  meet the other ranks, check that all made the same call, and merge a few inline bytes
//	Post       start to send a buffer to one rank
//	Recv       wait for what one rank posted, and copy or combine it into a buffer
//	Flush      wait until what was posted has been received
//
// # Messages
//
// A message goes to the mailbox of its group and key, and waits there for a call.
// A short one is eager: it travels whole, in one frame. A long one goes by
// rendezvous, and its bytes stay with the sender until a call wants them:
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
// Where a round trip is dear, a message of middling length is early: its stream
// follows the request at once. A budget bounds the eager and early messages that no
// call has received. Past it they go by rendezvous too, and even requests are refused.
//
// # Giving up
//
// A call that is cancelled waits for no other rank. It withdraws its requests to
// send, and puts back a message that it was receiving, whose stream will start again.
// A withdrawal is acknowledged, so that few can pile up for a rank that has stopped.
// A collective also spends its key, on every member, so that no later call takes its stray
// messages. At a deadline, or after a long wait, a census finds where the members are.
//
// Nothing is sent to every rank: news is flooded, and ranks close over a tree.
//
// # Locks
//
// Frames are handled on whichever goroutine delivers them, in the methods named
// on…, which never wait. Channel.mu guards nearly everything. It is never held
// while sending, since a link may deliver the frame, and a reply, before it returns.
package keyed

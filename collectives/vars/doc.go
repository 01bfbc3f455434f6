// Package vars is a variable server on the data channel, for dense slices and
// for sparse [Rows].
//
// A rank that owns variables runs a [Server]. Any rank of the group, the owner
// included, reaches it through a [Client] of the same name. Values flow both ways:
//
//   - The owner calls [Publish] and goes on computing. Peers [Fetch] the value,
//     before or after that, or [Gather] it from many owners at once. The
//     [Publication] tells the owner when enough distinct peers have it.
//     [Lookup] fetches only chosen rows, from whichever owners have them.
//   - Peers [Push] values in any order, and the owner calls [Collect] for their
//     sum or mean, as a parameter server does with gradients.
//
// A fetch gets whatever is published at the time. Where a variable changes from
// step to step, put the step in its name and withdraw the old ones.
//
// Every function is safe from any goroutine. A request that waits or fails
// delays no other. A panic in the server aborts the channel. Servers use the
// group's keys that begin with "vars/".
package vars

// Package checkpoint records finished input rows, so that a run can resume.
//
// Results arrive in input order, so what is finished is always a prefix of the
// inputs, and a checkpoint's [Log] is one file that only grows. It opens with two lines
// of text, the format's version and an [Identity] in JSON, and goes on with a
// checksummed record for each range of rows. docs/checkpoints.md gives the bytes.
//
// Every prefix of the file is a valid checkpoint: reading stops at the first
// record that is incomplete or damaged, and the rows from there on are computed
// again. A record is with the kernel when [Log.Append] returns, so it outlives
// the process, and reaches the disk in the background.
//
// Ranks that write their own results keep the activations in a [Part] each, and the
// log then has only the live rows. A record whose activations are in no part counts
// as damaged, so nothing depends on the order in which the files reach the disk.
package checkpoint

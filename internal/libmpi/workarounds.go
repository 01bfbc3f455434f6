package libmpi

import (
	"os"
	"runtime"
)

// workarounds returns all that Millrace changes in the whole process for MPI's sake, in the
// order in which the rows of one moment are applied. docs/launching.md lists the same rows.
//
// A row leaves out the versions that are known not to need it. One that could do harm takes only those that are known to.
func workarounds(p Process) []Workaround {
	return []Workaround{
		{
			Name: "signal-handlers", For: "All",
			Reason: "MPICH and UCX install handlers that take Go's signals or overrun its small stacks",
			Remedy: "the handlers are restored after loading and after MPI_Init_thread",
			at:     beforeLoad, apply: enable(&restoresSignals),
		},
		{
			Name: "spare-threads", For: "All",
			Reason: "UCX rewrites libc's mmap as it loads, which can crash a thread that Go is starting just then",
			Remedy: "a few threads are started beforehand",
			at:     beforeLoad, apply: startSpareThreads,
		},
		{
			Name: "ucx-unused-variables", For: "UCX",
			Reason: "each version warns of the cache switches that only other versions have",
			Remedy: "UCX_WARN_UNUSED_ENV_VARS=n",
			at:     beforeLoad, needed: func() bool { return hasInfiniBand() || hasKNEM() },
			apply: ucx("WARN_UNUSED_ENV_VARS", "n").setDefault,
		},
		{
			Name: "pmi-abort", For: "MPICH's mpirun",
			Reason: "it overlooks the exit of a rank that could not start MPI, and leaves the others waiting",
			Remedy: "such a rank asks it to end the job",
			at:     beforeLoad, needed: p.hasPMI, apply: enable(&abortsThroughPMI),
		},
		{
			Name: "signal-abort", For: "MPICH's mpirun",
			Reason: "once it has passed on a signal, it can exit with 0 although every rank has failed",
			Remedy: "a millrace command that fails after a signal ends by an abort, which carries the status",
			at:     beforeLoad, needed: func() bool { return p.LauncherForgetsStatus }, apply: enable(&abortsAfterSignal),
		},
		{
			Name: "cray-gtl", For: "Cray MPICH",
			Reason: "with " + crayGPUVariable + "=1, it aborts unless its GPU library is in the process",
			Remedy: "that library is loaded first",
			at:     beforeLoad, needed: wantsCrayGPUs, apply: loadGTL,
		},
		{
			Name: "inherited-variables", For: "All",
			Reason: "MPI takes a process for a rank if it has inherited a launcher's variables",
			Remedy: "those are hidden while MPI starts",
			at:     beforeInit, apply: p.hideVariables,
		},
		{
			Name: "rank-mark", For: "All",
			Reason: "a rank's child inherits the launcher's variables",
			Remedy: "MILLRACE_RANK_PROCESS tells it that it is not a rank",
			at:     afterInit, needed: func() bool { return p.Launcher != "" },
			apply: func() error { return os.Setenv(p.Mark[0], p.Mark[1]) },
		},
		{
			Name: "signal-stacks", For: "All",
			Reason: "where C has started MPI, those handlers are in place, and would overrun Go's small stacks",
			Remedy: "every handler gets SA_ONSTACK",
			at:     afterInit, needed: func() bool { return p.Adopted }, apply: useSignalStacks,
		},
		{
			Name: "registration-caches", For: "UCX, Open MPI, MVAPICH",
			Reason: "they keep memory registered for RDMA after Go has given its pages back to the kernel",
			Remedy: "the caches are turned off",
			at:     beforeInit, needed: func() bool { return !p.KeepCaches }, apply: turnCachesOff,
		},
		{
			Name: "staging", For: "All",
			Reason: "a registration cache may be on, and is safe only for memory that libc manages",
			Remedy: "buffers that are not from mpi.Alloc are copied through such memory",
			at:     afterInit, needed: func() bool { return !cachesAreSafe || fabricMayKeepStalePages() }, apply: enable(&staging),
		},
		{
			Name: "recv-guard", For: "Open MPI",
			Reason: "within a host, it writes a large message past a buffer that is too short",
			Remedy: "a process_vm_readv of our own stops the copy at the buffer's end",
			at:     afterInit, needed: isOpenMPI, apply: enableGuards,
		},
		{
			Name: "file-guard", For: "All",
			Reason: "when the system fails a file's read, write or close, MPI may report success or leave other ranks waiting",
			Remedy: "a pwrite, pread and so on of our own hide the failure from MPI, and the call returns it",
			at:     afterInit, apply: enable(&guardsFiles),
		},
		{
			Name: "read-alone", For: "Open MPI 4.1.0 to 4.1.4",
			Reason: "a collective read gives wrong data where the ranks' parts overlap",
			Remedy: "each rank reads its own part, unless Main knows that the views lie apart",
			at:     afterInit, needed: hasBadSieve, apply: enable(&misreadsOverlaps),
		},
		{
			Name: "synchronous-io", For: "Open MPI",
			Reason: "a large collective write can crash if another thread polls its asynchronous requests",
			Remedy: "fcoll_vulcan_async_io=2",
			at:     beforeInit, needed: isOpenMPI, apply: mca("fcoll_vulcan_async_io", "2").setDefault,
		},
		{
			Name: "spare-room", For: "Intel MPI",
			Reason: "it cuts some messages that are too long to the buffer's length, and reports success",
			Remedy: "a receive that may meet one gets a longer buffer",
			at:     afterInit, needed: isIntel, apply: enable(&missesTruncation),
		},
		{
			Name: "iallgatherv", For: "Intel MPI 2021", agreed: true,
			Reason: "its MPI_Iallgatherv of large, uneven shares can hang if it is polled with MPI_Test",
			Remedy: "I_MPI_ADJUST_IALLGATHERV=2 chooses another algorithm",
			at:     beforeInit, needed: func() bool { return isFrom(namedIntel, 2021) && isBefore(namedIntel, 2022) },
			apply: variable("I_MPI_ADJUST_IALLGATHERV", "2").setDefault,
		},
		{
			Name: "tcp-flags", For: "Open MPI", agreed: true,
			Reason: "over TCP, its put protocol writes a large message past a buffer that is too short",
			Remedy: "btl_tcp_flags is set without put",
			at:     beforeInit, needed: isOpenMPI,
			apply: mca("btl_tcp_flags", "send,inplace,need-ack,need-csum,hetero-rdma").setDefault,
		},
		{
			Name: "self-send", For: "Open MPI",
			Reason: "it does the same with a message from a rank to itself",
			Remedy: "such a message gets a datatype with a gap",
			at:     afterInit, needed: func() bool { return usesComponent("pml_ob1") }, apply: guardSendsToSelf,
		},
		{
			Name: "copy-protocol", For: "Open MPI",
			Reason: "a rank with tcp-flags crashes when one without asks it to put, and where C has started MPI it is too late for flags",
			Remedy: "there, and under Init over TCP, pml_ob1_max_rdma_per_request becomes 0",
			at:     afterGather, needed: func() bool { return isOpenMPI() && (p.Adopted || p.MatchesC && p.mayUseTCP()) }, apply: startNoRDMA,
		},
		{
			Name: "no-daemon", For: "Open MPI before 5",
			Reason: "with no launcher it starts a daemon, which is slow and serves only MPI_Comm_spawn",
			Remedy: "ess_singleton_isolated=1",
			at:     beforeInit, needed: p.isLoneOpenMPI4, apply: mca("ess_singleton_isolated", "1").setDefault,
		},
		{
			Name: "session-folder", For: "Open MPI before 5",
			Reason: "processes with no launcher share a folder, which one may remove as another starts",
			Remedy: "orte_top_session_dir names one for each",
			at:     beforeInit, needed: p.isLoneOpenMPI4, apply: nameSessionFolder,
		},
		{
			Name: "transfer-processors", For: "Go",
			Reason: "transfers and heartbeats would queue behind the goroutines that compute",
			Remedy: "GOMAXPROCS is raised by 2",
			at:     beforeComputing, apply: addProcessors(2),
		},
		{
			Name: "spare-processor", For: "Go",
			Reason: "with no idle processor, the runtime takes the only one from every call to C that lasts 20 µs",
			Remedy: "GOMAXPROCS is raised from 1 to 2",
			at:     afterInit, needed: func() bool { return runtime.GOMAXPROCS(0) == 1 }, apply: addProcessors(1),
		},
		{
			Name: "integer-ops", For: "All but MPICH from 4.1 and MVAPICH from 4.1", agreed: true,
			Reason: "Open MPI saturates sums of 8 and 16 bits, and MPICH 4.0 compares unsigned integers as signed",
			Remedy: "those reductions are our own",
			at:     afterInit, needed: hasBadIntegerOps, apply: replaceIntegerOps,
		},
		{
			Name: "float-ops", For: "All", agreed: true,
			Reason: "whether a minimum or maximum keeps a NaN depends on the rank and the length",
			Remedy: "Min, Max, MinLoc and MaxLoc of floats are our own",
			at:     afterInit, apply: replaceFloatOps,
		},
		{
			Name: "empty-reductions", For: "MVAPICH 4",
			Reason: "it aborts in a reduction of no elements if the operation is not commutative",
			Remedy: "such a reduction is declared commutative",
			at:     afterInit, needed: func() bool { return isFrom(namedMVAPICH, 4) && isBefore(namedMVAPICH, 5) },
			apply: enable(&emptyReductionsCommute),
		},
		{
			Name: "exit-handlers", For: "All",
			Reason: "MPICH from 4.3 takes leave of the launcher, and profilers write their results, in C's exit handlers, which Go skips",
			Remedy: "those handlers are run after MPI_Finalize",
			at:     afterInit, apply: enable(&runsExitHandlers),
		},
		{
			Name: "finalize-pause", For: "MPICH before 4.2, with UCX",
			Reason: "between hosts, MPI_Finalize hangs if a peer is still in an earlier call",
			Remedy: "ranks pause for 150 ms as it begins",
			at:     afterGather, needed: p.mayHangInFinalize, apply: onFinalize(&pausesToFinalize),
		},
		{
			Name: "finalize-exchange", For: "MPICH before 4.2, with UCX", agreed: true,
			Reason: "between hosts, MPI_Finalize can hang if one rank has sent to another that never sent back",
			Remedy: "with up to 256 ranks, each first sends a byte to every other",
			at:     afterGather, needed: p.mayHangInFinalize, apply: enable(&exchangesToFinalize),
		},
		{
			Name: "finalize-limit", For: "MPICH before 4.2, with UCX", agreed: true,
			Reason: "on a busy host, or with more ranks, it may hang all the same",
			Remedy: "ranks meet as it begins, and leave if it has not ended 10 s later",
			at:     afterGather, needed: p.mayHangInFinalize, apply: onFinalize(&limitsFinalize),
		},
	}
}

func (p Process) isLoneOpenMPI4() bool { return isBefore(namedOpenMPI, 5) && p.Launcher == "" }

// hasPMI is false in a rank's child, which inherits these variables and must not end the rank's job.
func (p Process) hasPMI() bool {
	return p.Launcher != "" && os.Getenv("PMI_FD")+os.Getenv("PMI_PORT") != ""
}

// enable is the remedy of a workaround whose work is done later, by the code that reads the flag.
func enable(flag *bool) func() error {
	return func() error {
		*flag = true
		return nil
	}
}

// addedProcessors is how far GOMAXPROCS has been raised.
var addedProcessors int

// addProcessors raises GOMAXPROCS to n more than the program began with.
func addProcessors(n int) func() error {
	return func() error {
		if os.Getenv("GOMAXPROCS") != "" {
			return errLeftAlone
		}
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + n - addedProcessors)
		addedProcessors = n
		return nil
	}
}

package libmpi

import (
	"os"
	"runtime"
	"strings"
)

// workarounds holds everything that Millrace changes in the whole process, in
// the order in which those of one moment are applied. docs/launching.md lists the same rows.
var workarounds = []Workaround{
	{
		Name: "signal-handlers", Library: "MPICH, UCX", Versions: "all",
		Reason: "they install handlers that take Go's signals or overrun its small stacks",
		Remedy: "the handlers are restored after loading and after MPI_Init_thread",
		at:     beforeLoad, apply: enable(&restoresSignals),
	},
	{
		Name: "ucx-unused-variables", Library: "UCX", Versions: "all",
		Reason: "each version warns of the cache switches that only other versions have",
		Remedy: "UCX_WARN_UNUSED_ENV_VARS=n",
		at:     beforeLoad, needed: func() bool { return hasInfiniBand() || hasKNEM() },
		apply: ucx("WARN_UNUSED_ENV_VARS", "n").setDefault,
	},
	{
		Name: "pmi-abort", Library: "MPICH's mpirun", Versions: "all",
		Reason: "it overlooks the exit of a rank that could not start MPI, and leaves the others waiting",
		Remedy: "such a rank asks it to end the job",
		at:     beforeLoad, needed: func() bool { return os.Getenv("PMI_FD")+os.Getenv("PMI_PORT") != "" }, apply: enable(&abortsThroughPMI),
	},
	{
		Name: "signal-abort", Library: "MPICH's mpirun", Versions: "all",
		Reason: "once it has passed on a signal, it can exit with 0 although every rank has failed",
		Remedy: "a millrace command that fails after a signal ends by an abort, which carries the status",
		at:     beforeLoad, needed: func() bool { return Facts.LauncherForgetsStatus }, apply: enable(&abortsAfterSignal),
	},
	{
		Name: "cray-gtl", Library: "Cray MPICH", Versions: "8",
		Reason: "with " + crayGPUVariable + "=1, it aborts unless its GPU library is in the process",
		Remedy: "that library is loaded first",
		at:     beforeLoad, needed: wantsCrayGPUs, apply: loadGTL,
	},
	{
		Name: "inherited-variables", Library: "all", Versions: "all",
		Reason: "they take a process for a rank if it has inherited a launcher's variables",
		Remedy: "those are hidden while MPI starts",
		at:     beforeInit, apply: hideVariables,
	},
	{
		Name: "rank-mark", Library: "all", Versions: "all",
		Reason: "a rank's child inherits the launcher's variables",
		Remedy: "MILLRACE_RANK_PROCESS tells it that it is not a rank",
		at:     afterInit, needed: func() bool { return Facts.Launcher != "" },
		apply: func() error { return os.Setenv(Facts.Mark[0], Facts.Mark[1]) },
	},
	{
		Name: "signal-stacks", Library: "MPICH, UCX", Versions: "all",
		Reason: "where C has started MPI, their handlers are in place, and would overrun Go's small stacks",
		Remedy: "every handler gets SA_ONSTACK",
		at:     afterInit, needed: func() bool { return Facts.Adopted }, apply: useSignalStacks,
	},
	{
		Name: "registration-caches", Library: "UCX, Open MPI, libfabric, MVAPICH", Versions: "all",
		Reason: "they keep memory registered for RDMA after Go has given its pages back to the kernel",
		Remedy: "the caches are turned off",
		at:     beforeInit, needed: func() bool { return !Facts.KeepCaches }, apply: turnCachesOff,
	},
	{
		Name: "staging", Library: "UCX, Open MPI, libfabric, MVAPICH", Versions: "all",
		Reason: "a registration cache is on, and is safe only for memory that libc manages",
		Remedy: "buffers that are not from mpi.Alloc are copied through such memory",
		at:     afterInit, needed: func() bool { return !cachesAreSafe }, apply: enable(&staging),
	},
	{
		Name: "recv-guard", Library: "Open MPI", Versions: "4, 5",
		Reason: "within a host, it writes a large message past a buffer that is too short",
		Remedy: "a process_vm_readv of our own stops the copy at the buffer's end",
		at:     afterInit, needed: isOpenMPI, apply: enableGuards,
	},
	{
		Name: "spare-room", Library: "Intel MPI", Versions: "2021",
		Reason: "it cuts some messages that are too long to the buffer's length, and reports success",
		Remedy: "a receive that may meet one gets a longer buffer",
		at:     afterInit, needed: isIntel, apply: enable(&missesTruncation),
	},
	{
		Name: "iallgatherv", Library: "Intel MPI", Versions: "2021.17",
		Reason: "its MPI_Iallgatherv of large, uneven shares can hang if it is polled with MPI_Test",
		Remedy: "I_MPI_ADJUST_IALLGATHERV=2 chooses another algorithm",
		at:     beforeInit, needed: func() bool { return isIntel() && allRanksAreGo() },
		apply: variable("I_MPI_ADJUST_IALLGATHERV", "2").setDefault,
	},
	{
		Name: "tcp-flags", Library: "Open MPI", Versions: "4, 5",
		Reason: "over TCP, its put protocol writes a large message past a buffer that is too short",
		Remedy: "btl_tcp_flags is set without put",
		at:     beforeInit, needed: isOpenMPI,
		apply: mca("btl_tcp_flags", "send,inplace,need-ack,need-csum,hetero-rdma").setDefault,
	},
	{
		Name: "no-daemon", Library: "Open MPI", Versions: "4",
		Reason: "with no launcher it starts a daemon, which is slow and serves only MPI_Comm_spawn",
		Remedy: "ess_singleton_isolated=1",
		at:     beforeInit, needed: isLoneOpenMPI, apply: mca("ess_singleton_isolated", "1").setDefault,
	},
	{
		Name: "session-folder", Library: "Open MPI", Versions: "4",
		Reason: "processes with no launcher share a folder, which one may remove as another starts",
		Remedy: "orte_top_session_dir names one for each",
		at:     beforeInit, needed: isLoneOpenMPI, apply: nameSessionFolder,
	},
	{
		Name: "transfer-processors", Library: "Go", Versions: "all",
		Reason: "transfers and heartbeats would queue behind the goroutines that compute",
		Remedy: "GOMAXPROCS is raised by 2",
		at:     afterInit, needed: func() bool { return Facts.Computes }, apply: addProcessors(2),
	},
	{
		Name: "spare-processor", Library: "Go", Versions: "all",
		Reason: "with no idle processor, the runtime takes the only one from every call to C that lasts 20 µs",
		Remedy: "GOMAXPROCS is raised from 1 to 2",
		at:     afterInit, needed: func() bool { return runtime.GOMAXPROCS(0) == 1 }, apply: addProcessors(1),
	},
	{
		Name: "integer-ops", Library: "Open MPI, MPICH", Versions: "4.1, 4.0",
		Reason: "the one saturates sums of 8 and 16 bits, and the other compares unsigned integers as signed",
		Remedy: "those reductions are our own",
		at:     afterInit, needed: allRanksAreGo, apply: replaceIntegerOps,
	},
	{
		Name: "float-ops", Library: "Open MPI, MPICH", Versions: "all",
		Reason: "whether a minimum or maximum keeps a NaN depends on the rank and the length",
		Remedy: "Min, Max, MinLoc and MaxLoc of floats are our own",
		at:     afterInit, needed: allRanksAreGo, apply: replaceFloatOps,
	},
	{
		Name: "exit-handlers", Library: "MPICH, profilers", Versions: "4.3 and later",
		Reason: "they take leave of the launcher, or write their results, in C's exit handlers, which Go skips",
		Remedy: "those handlers are run after MPI_Finalize",
		at:     afterInit, apply: enable(&runsExitHandlers),
	},
	{
		Name: "finalize-pause", Library: "MPICH", Versions: "4.0",
		Reason: "between hosts, MPI_Finalize hangs if a peer is still in an earlier call",
		Remedy: "ranks pause for 150 ms before it, and under Main leave after 10 s regardless",
		at:     afterGather, needed: func() bool { return loaded.Family == MPICHFamily && Facts.SeveralHosts }, apply: enable(&pausesToFinalize),
	},
	{
		Name: "finalize-exchange", Library: "MPICH", Versions: "4.0",
		Reason: "between hosts, MPI_Finalize can hang if one rank has sent to another that never sent back",
		Remedy: "under Main, with up to 256 ranks, each first sends a byte to every other",
		at:     afterGather, needed: func() bool { return isMPICH40() && Facts.SeveralHosts && allRanksAreGo() }, apply: enable(&exchangesToFinalize),
	},
}

func isOpenMPI() bool     { return loaded.Family == OpenMPIFamily }
func isLoneOpenMPI() bool { return isOpenMPI() && Facts.Launcher == "" }
func isMPICH40() bool     { return strings.HasPrefix(loaded.Version, "MPICH 4.0") }
func allRanksAreGo() bool { return !Facts.MatchesC }

// enable is the remedy of a workaround whose work is done later, by the code that reads the flag.
func enable(flag *bool) func() error {
	return func() error {
		*flag = true
		return nil
	}
}

func addProcessors(n int) func() error {
	return func() error {
		if os.Getenv("GOMAXPROCS") != "" {
			return errLeftAlone
		}
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + n)
		return nil
	}
}

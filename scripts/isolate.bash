# shellcheck shell=bash
# Sourced by the scripts that make test hosts.

# isolate ARGUMENT... runs the calling script again in namespaces of its own, and
# returns in that copy. It has a loopback network, and its own processes, host
# names, /run and /dev/shm. The kernel takes them all down when the script ends,
# however it ends. Without the privilege for this, it exits with status 77.
isolate() {
	if [[ $$ != 1 || ${isolated_script-} != "$0" ]]; then
		local spaces=(--net --mount --uts --ipc --pid --kill-child --mount-proc)
		if ! unshare "${spaces[@]}" true; then
			echo "${0##*/}: needs the privilege to make namespaces, which root usually has" >&2
			exit 77
		fi
		# unshare holds back SIGTERM, so this shell stays to receive it.
		isolated_script=$0 setpriv --pdeathsig KILL unshare "${spaces[@]}" "$BASH" "$0" "$@"
		exit
	fi
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /dev/shm
	ip link set lo up
	# Settings from an enclosing job would point at the real cluster.
	unset "${!SLURM_@}" "${!SBATCH_@}" "${!SRUN_@}"
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	# Open MPI names its folder by host and process id, which test hosts have in common.
	export OMPI_MCA_orte_tmpdir_base=/run PRTE_MCA_prte_tmpdir_base=/run
}

# name_hosts LINE... replaces /etc/hosts, within the namespaces.
name_hosts() {
	printf '%s\n' '127.0.0.1 localhost' "$@" >/run/hosts
	mount --bind /run/hosts /etc/hosts
}

# await WHAT COMMAND... waits up to 30 seconds for a command to succeed.
await() {
	local what=$1 deadline=$((SECONDS + 30))
	until "${@:2}"; do
		if ((SECONDS > deadline)); then
			echo "${0##*/}: gave up waiting for $what" >&2
			return 1
		fi
		sleep 0.05
	done
}

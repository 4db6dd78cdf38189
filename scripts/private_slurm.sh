#!/usr/bin/env bash
# Runs a command beside a private Slurm cluster on this machine, and removes the cluster afterwards.
#
#   scripts/private_slurm.sh [--gpus N] COMMAND...
#
# Partition `gpu`, the default, has nodes n1 and n2 with N (2) GPUs of type `standin` each, which Slurm allocates
# and no driver can use. Partition `cpu` has n3 and n4, with none. Every node claims 8 CPUs.
#
# The daemons are real. They and COMMAND live in their own network, PID and mount namespaces, so they reach
# no other cluster and none outlives this script. That takes root, and Debian's slurmctld, slurmd,
# slurm-client, munge and iproute2. The exit code is COMMAND's, or 77 if this machine cannot host a cluster
# (1 with KNN_REQUIRE_CLUSTER=1).
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

nodes=(n1 n2 n3 n4)
namespaces=(unshare --net --pid --fork --mount-proc --kill-child)

cannot_host() {
    echo "This machine cannot host a private Slurm cluster: $*." >&2
    [[ ${KNN_REQUIRE_CLUSTER-} != 1 ]] || exit 1
    exit 77
}

check_machine() {
    local tool
    for tool in slurmctld slurmd sbatch munged mungekey ip unshare; do
        command -v "$tool" >/dev/null || cannot_host "$tool is not installed"
    done
    ((EUID == 0)) || cannot_host "that takes root"
    "${namespaces[@]}" ip link add type veth || cannot_host "it allows no namespaces, or no veth devices"
}

start_network() {
    ip link set lo up
    # Slurm's address lookups fail while 127.0.0.1 is the only address, and Open MPI wants a real interface.
    ip address add 127.0.0.2/8 dev lo
    ip link add cluster0 type veth peer name cluster1
    ip address add 192.0.2.1/24 dev cluster0
    ip link set cluster0 up
    ip link set cluster1 up
    echo "127.0.0.1 localhost $HOSTNAME ${nodes[*]}" >"$state/hosts"
    mount --bind "$state/hosts" /etc/hosts
}

write_configuration() {
    local gpu gres=""
    cat >"$SLURM_CONF" <<END
ClusterName=private
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
MailProg=/bin/true
StateSaveLocation=$state/controller
SlurmctldPidFile=$state/controller.pid
SlurmctldLogFile=$state/controller.log
SlurmdSpoolDir=$state/%n/spool
SlurmdPidFile=$state/%n.pid
SlurmdLogFile=$state/%n.log
TmpFS=$state/%n/tmp
END
    echo "CgroupPlugin=cgroup/v1" >"$state/cgroup.conf"
    if ((gpus > 0)); then
        gres="Gres=gpu:standin:$gpus"
        echo "GresTypes=gpu" >>"$SLURM_CONF"
        for ((gpu = 0; gpu < gpus; ++gpu)); do
            mknod "$state/gpu$gpu" c 1 3 || cannot_host "it allows no device files"
            echo "NodeName=n[1-2] Name=gpu Type=standin File=$state/gpu$gpu" >>"$state/gres.conf"
        done
    fi
    cat >>"$SLURM_CONF" <<END
NodeName=DEFAULT CPUs=8 RealMemory=4096
NodeName=n[1-2] NodeAddr=127.0.0.1,127.0.0.1 Port=17001-17002 $gres
NodeName=n[3-4] NodeAddr=127.0.0.1,127.0.0.1 Port=17003-17004
PartitionName=gpu Nodes=n[1-2] Default=YES
PartitionName=cpu Nodes=n[3-4]
END
}

# wait_until WHAT COMMAND...
wait_until() {
    local deadline=$((SECONDS + 60))
    until "${@:2}"; do
        if ((SECONDS > deadline)); then
            tail -n 20 "$state"/*.log >&2
            echo "error: $1 did not start." >&2
            exit 1
        fi
        sleep 0.1
    done
}

all_nodes_are_idle() {
    [[ $(sinfo --noheader --Node --format=%t 2>/dev/null | sort -u) == idle ]]
}

start_daemons() {
    local node
    mungekey --create --keyfile="$state/munge.key"
    munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
        --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" --log-file="$state/munge.log"
    mkdir "$state/controller"
    slurmctld
    for node in "${nodes[@]}"; do
        mkdir -p "$state/$node"/{spool,tmp}
        # Ranks on two nodes with one host name would take each other's shared memory for their own.
        # shellcheck disable=SC2016
        unshare --uts --mount sh -ec 'hostname "$1"; mount -t tmpfs shm /dev/shm; slurmd -N "$1"' sh "$node"
    done
    wait_until "the cluster" all_nodes_are_idle
}

if [[ ${1-} == --inside && $$ == 1 ]]; then
    state=$2 gpus=$3
    # Nothing of a surrounding job or cluster may steer this one.
    unset "${!SLURM_@}" "${!SBATCH_@}" "${!SRUN_@}" "${!SALLOC_@}" "${!SQUEUE_@}" "${!SINFO_@}" "${!SCANCEL_@}"
    export SLURM_CONF=$state/slurm.conf KNN_PRIVATE_SLURM=$state
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HWLOC_COMPONENTS=-opencl
    # The nodes claim more CPUs than there are, so a waiting rank must not spin.
    export OMPI_MCA_mpi_yield_when_idle=1 OMP_WAIT_POLICY=passive
    start_network
    write_configuration
    start_daemons
    # Not by exec: as process 1, this shell reaps the daemons' orphans.
    "${@:4}"
    exit
fi

gpus=2
if [[ ${1-} == --gpus && ${2-} =~ ^(0|[1-9][0-9]?)$ ]]; then
    gpus=$2
    shift 2
fi
if [[ ${1--} == -* ]]; then
    echo "usage: $0 [--gpus N] COMMAND..." >&2
    exit 2
fi
check_machine
# Not under TMPDIR: the path of a socket must be short.
state=$(mktemp -d /tmp/slurm.XXXXXX)
trap 'rm -rf "$state"' EXIT
"${namespaces[@]}" "$BASH" "${BASH_SOURCE[0]}" --inside "$state" "$gpus" "$@"

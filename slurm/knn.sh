#!/bin/bash
# Runs knn_mpi as a Slurm job, with one rank a GPU.
#
#   sbatch [sbatch options] knn.sh [knn_mpi arguments]
#
#   sbatch knn.sh                                             the self-check, on one GPU
#   sbatch -N 2 --gpus-per-node=4 --cpus-per-gpu=8 -t 4:00:00 knn.sh --train 'part.*.h5' -k 10 -o out.h5
#   sbatch --gres=gpu:a100:4 --gpus-per-node=0 knn.sh ...     any other way to ask for GPUs
#   sbatch -p cpu --gpus-per-node=0 --exclusive knn.sh ...    a partition with no GPUs
#
# Two minutes before the time limit a search checkpoints and returns to the queue, unless two runs in a row
# made no progress.
#
#   KNN_MPI         the program (default: the one built or installed with this script, else the one on PATH)
#   KNN_LAUNCHER    srun or mpirun (default: srun, wherever it can start this MPI library)
#   SLURM_MPI_TYPE  srun's --mpi (default: chosen for this MPI library)
#
#SBATCH --job-name=knn_mpi
#SBATCH --gpus-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

set -o pipefail
readonly exit_usage=2 exit_stopped=75

say() {
    printf 'knn.sh: %s\n' "$*" >&2
}

refuse() {
    say "error: $*"
    exit $exit_usage
}

# Slurm runs a copy of this script, and reports the original's path followed by its arguments.
submitted_script() {
    local path
    path=$(sed -n 's/^ *Command=//p' <<<"$job_details")
    while [[ ! -f $path && $path == *' '* ]]; do path=${path% *}; done
    printf '%s' "$path"
}

find_program() {
    local script folder
    if [[ -n $KNN_MPI ]]; then
        program=$(type -P -- "$KNN_MPI") || refuse "KNN_MPI is '$KNN_MPI', which is not a program."
        return
    fi
    for script in "${BASH_SOURCE[0]}" "$(submitted_script)"; do
        [[ -f $script ]] || continue
        folder=$(dirname -- "$(realpath -- "$script")")
        for program in "$folder/knn_mpi" "${folder%/*}/build/bin/knn_mpi"; do
            if [[ -f $program && -x $program ]]; then return; fi
        done
    done
    program=$(type -P knn_mpi) ||
        refuse "knn_mpi is not on PATH. Before sbatch, build it, run 'module load knn_mpi', or set KNN_MPI to its path."
}

# Turns Slurm's "4(x2),1" into the lines 4, 4 and 1.
expand_counts() {
    tr , '\n' <<<"$1" | awk -F '[(x)]+' '{ for (i = 0; i < ($2 ? $2 : 1); ++i) print $1 }'
}

# Prints each node's GPUs, from lines such as "Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0-1),nvme:1".
gpus_by_node() {
    local nodes resources count
    sed -n 's/^ *Nodes=\([^ ]*\) CPU_IDs=.* GRES=/\1 /p' <<<"$job_details" | while read -r nodes resources; do
        count=$(tr , '\n' <<<"$resources" | sed -nE 's/^gpu:([^(]*:)?([0-9]+)(\(.*)?$/\2/p' |
            awk '{ sum += $1 } END { print sum + 0 }')
        scontrol show hostnames "$nodes" | sed "s/.*/$count/"
    done
}

# One rank a GPU. A node with none runs the tasks that were asked for, or else one.
plan_ranks() {
    local hosts cpus tasks=() node rank ranks share
    mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
    mapfile -t cpus < <(expand_counts "$SLURM_JOB_CPUS_PER_NODE")
    mapfile -t node_gpus < <(gpus_by_node)
    [[ -z $SLURM_NTASKS ]] || mapfile -t tasks < <(expand_counts "$SLURM_TASKS_PER_NODE")
    rank_hosts=() rank_cpus=${cpus[0]} most_ranks=0 job_gpus=0
    for node in "${!hosts[@]}"; do
        ranks=${node_gpus[node]:=${SLURM_GPUS_ON_NODE:-0}}
        job_gpus=$((job_gpus + ranks))
        ((ranks > 0)) || ranks=${tasks[node]:-1}
        for ((rank = 0; rank < ranks; ++rank)); do rank_hosts+=("${hosts[node]}"); done
        share=$((cpus[node] / ranks))
        ((share >= rank_cpus)) || rank_cpus=$share
        ((ranks <= most_ranks)) || most_ranks=$ranks
    done
    rank_count=${#rank_hosts[@]}
    ((rank_cpus > 0)) || say "warning: this job has fewer CPUs than GPUs. Next time, give sbatch --cpus-per-gpu."
}

nodes_are_alike() {
    ((rank_count == most_ranks * SLURM_JOB_NUM_NODES))
}

# With the wrong plugin, srun starts lone ranks. Fails if it has none for this MPI library.
choose_mpi_plugin() {
    local default wanted=pmi2
    [[ -z $SLURM_MPI_TYPE ]] || return 0
    default=$(scontrol show config | awk '$1 == "MpiDefault" { print $3 }')
    if [[ $version == *'Open MPI'* ]]; then
        wanted=pmix
        [[ $default != pmix* ]] || return 0
    elif [[ -n $default && $default != none && $default != '(null)' ]]; then
        return 0
    fi
    [[ $(srun --mpi=list 2>&1) == *$wanted* ]] && export SLURM_MPI_TYPE=$wanted
}

choose_launcher() {
    launcher=${KNN_LAUNCHER:-srun}
    case $launcher in
    srun) if ! choose_mpi_plugin && [[ -z $KNN_LAUNCHER ]] && command -v mpirun >/dev/null; then launcher=mpirun; fi ;;
    mpirun) ;;
    *) refuse "KNN_LAUNCHER is '$KNN_LAUNCHER'. Set it to srun or mpirun." ;;
    esac
}

# A job step takes its options from these variables, and mpirun starts its daemons as a step too.
# Left as sbatch set them, they can give a whole node's ranks one GPU.
give_step_all_gpus() {
    local one_each=false
    [[ $launcher == srun && $SLURM_NTASKS == "$rank_count" && ${SLURM_GPUS_PER_TASK##*:} == 1 ]] && one_each=true
    unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_NTASKS_PER_GPU
    unset SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_CPUS_PER_GPU SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK
    if $one_each; then return; fi

    unset SLURM_GPUS_PER_TASK SLURM_GPU_BIND SLURM_TRES_BIND
    if ((job_gpus == 0)); then
        return
    elif nodes_are_alike; then
        export SLURM_GPUS_PER_NODE=$most_ranks
    elif [[ $launcher == srun || $version != *'Open MPI'* ]]; then
        export SLURM_GPUS=$job_gpus
    else
        export SLURM_GPUS=$((job_gpus - node_gpus[0])) # Open MPI's mpirun serves this node itself
    fi
}

prepare_srun() {
    launch=(srun --ntasks="$rank_count" --kill-on-bad-exit=1 --export=ALL)
    if ((rank_cpus > 0)); then launch+=(--cpus-per-task="$rank_cpus"); else launch+=(--overcommit); fi
    if nodes_are_alike; then
        launch+=(--ntasks-per-node="$most_ranks")
    else
        launch+=(--distribution=arbitrary --nodelist="$(printf '%s\n' "${rank_hosts[@]}" | paste -sd ,)")
    fi
}

prepare_mpirun() {
    local slots
    slots=$(printf '%s\n' "${rank_hosts[@]}" | uniq -c | awk '{ print $2 ":" $1 }' | paste -sd ,)
    launch=(mpirun -n "$rank_count" -host "$slots" --bind-to none)
    # Open MPI holds a node to the tasks that Slurm expected there, which may be fewer than its GPUs.
    SLURM_TASKS_PER_NODE="$most_ranks(x$SLURM_JOB_NUM_NODES)"
}

# Sets `program`, and the `launch` that starts it on every rank of `job`.
prepare_job() {
    job_details=$(scontrol --details show job "$job")
    # hwloc would load the OpenCL drivers into mpirun, and some take SIGUSR1 from it.
    export HWLOC_COMPONENTS=${HWLOC_COMPONENTS:--opencl}

    find_program
    version=$("$program" --version) ||
        refuse "$program does not start on $HOSTNAME. Before sbatch, load the modules that it was built with."
    plan_ranks
    choose_launcher
    give_step_all_gpus
    if [[ $launcher == srun ]]; then prepare_srun; else prepare_mpirun; fi
}

# Both launchers pass SIGUSR1 on to the ranks, but drop one that comes while they start them.
signal_launcher_until_it_ends() {
    while kill -USR1 "$launcher_pid" 2>/dev/null; do sleep 5; done >/dev/null 2>&1 &
}

# Slurm signals this shell alone.
# shellcheck disable=SC2317
on_time_limit() {
    time_is_up=true interrupted=true
    say "the time limit is near: asking the ranks to stop."
    [[ -z $launcher_pid ]] || signal_launcher_until_it_ends
}

# run_ranks ARGUMENT...: sets `status`. In the background, since bash runs no trap during a foreground command.
run_ranks() {
    status=$exit_stopped
    if $time_is_up; then return; fi
    "${launch[@]}" "$program" "$@" &
    launcher_pid=$!
    if $time_is_up; then signal_launcher_until_it_ends; fi
    interrupted=true
    while $interrupted; do
        interrupted=false
        wait "$launcher_pid"
        status=$?
    done
    launcher_pid=""
    # The signal kills a launcher, or a rank, that is only just starting.
    if $time_is_up && ((status == 128 + $(kill -l USR1))); then status=$exit_stopped; fi
}

# A checkpoint's bytes change only when the search advances. A finished search may still have a table to write.
checkpoint_digest() {
    if [[ -n $output && -f $output.checkpoint ]]; then
        sha256sum <"$output.checkpoint"
    elif [[ $output == *.result && -f $output ]]; then
        echo finished
    fi
}

# Slurm answers with SIGTERM, and this shell still has things to do.
requeue() {
    trap '' TERM
    scontrol requeue "$job"
}

# requeue_unless_stuck DIGEST_BEFORE IDLE_JOB: a signal during launch leaves a run with no progress, but so does a
# limit that is too short. The first gets one more try, for which OUT.requeued holds the job's number.
requeue_unless_stuck() {
    local digest
    digest=$(checkpoint_digest)
    if [[ -n $digest && $digest != "$1" ]]; then
        say "progress is saved in $output.checkpoint: requeueing job $job."
    elif [[ $2 != "$job" ]] && echo "$job" >"$output.requeued"; then
        say "this run was stopped before it saved anything: requeueing job $job for one more try."
    else
        say "this run saved no progress, so the job is not requeued. Submit it again with a longer --time."
        return
    fi
    requeue || say "this cluster did not requeue the job. Submit the same command again to resume."
}

main() {
    local digest_before idle_job=""
    time_is_up=false launcher_pid=""
    trap on_time_limit USR1
    [[ -n $SLURM_JOB_ID ]] || refuse "this is a batch script. Submit it: sbatch [sbatch options] $0 [knn_mpi arguments]"
    # One task of an array has the whole array's number as its own.
    job=$SLURM_JOB_ID
    [[ -z $SLURM_ARRAY_TASK_ID ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    prepare_job
    # Empty for the self-check and for a command that cannot be resumed.
    output=$("$program" --print-output "$@") || exit
    if [[ -n $output ]]; then
        # A command's name must stay the first word.
        if [[ $1 == -* ]]; then set -- --resume "$@"; else set -- "$1" --resume "${@:2}"; fi
    fi

    say "job $job, run $((SLURM_RESTART_COUNT + 1)): ${launch[*]} $program $*"
    digest_before=$(checkpoint_digest)
    if [[ -n $output && -f $output.requeued ]]; then
        idle_job=$(<"$output.requeued")
        rm -f -- "$output.requeued"
    fi
    run_ranks "$@"
    if $time_is_up && ((status != 0)) && [[ -n $output ]]; then requeue_unless_stuck "$digest_before" "$idle_job"; fi
    exit "$status"
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main "$@"; fi

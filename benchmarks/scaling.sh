#!/bin/bash
# Runs scaling.py as a Slurm job, on 1, 2, 4 and so on up to all of the job's ranks: one a GPU.
# Submit it from the top of the checkout, which every node must see.
#
#   sbatch -N 4 --gpus-per-node=4 --cpus-per-gpu=8 benchmarks/scaling.sh --rows 40000000 --queries 1000000
#   sbatch -p cpu --gpus-per-node=0 -N 4 --ntasks-per-node=16 benchmarks/scaling.sh
#
# The arguments are those of scaling.py. KNN_MPI, KNN_LAUNCHER and SLURM_MPI_TYPE are as for slurm/knn.sh,
# and PYTHON names the interpreter (default: python3).
#
#SBATCH --job-name=knn_scaling
#SBATCH --gpus-per-node=1
#SBATCH --time=1:00:00

if [[ -z $SLURM_JOB_ID || ! -f slurm/knn.sh ]]; then
    echo "error: submit this from the top of the checkout: sbatch [sbatch options] benchmarks/scaling.sh" >&2
    exit 2
fi
# shellcheck source=slurm/knn.sh
source slurm/knn.sh

job=$SLURM_JOB_ID
prepare_job
nodes_are_alike || refuse "the nodes have different numbers of ranks. Use --gpus-per-node or --ntasks-per-node."
threads=$((rank_cpus > 0 ? rank_cpus : 1))
# The launcher fills one node after another.
template=${launch[*]}
if [[ $launcher == srun ]]; then
    template="${template/--ntasks=$rank_count/--ntasks={ranks\}} --nodes={nodes} --distribution=block"
else
    template=${template/-n $rank_count/-n {ranks\}}
fi

counts=("$rank_count")
for ((count = 1; count < rank_count; count *= 2)); do counts+=("$count"); done
out=build/benchmark/job.$job
mkdir -p "$out" || exit
exec "${PYTHON:-python3}" benchmarks/scaling.py --program "$program" --launcher "$template" --ranks "${counts[@]}" \
    --ranks-per-node "$most_ranks" --threads "$threads" --scratch "$out" --out "$out" "$@"

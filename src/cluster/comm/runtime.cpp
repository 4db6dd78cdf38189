#include "cluster/comm/runtime.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "cluster/comm/mpi_transport.hpp"
#include "index/resources.hpp"

namespace knn {
namespace {

#ifdef OPEN_MPI
constexpr bool is_open_mpi = true;
#else
constexpr bool is_open_mpi = false;
#endif

std::string_view variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

bool is_one_of_several_slurm_tasks() {
    const std::string_view tasks = variable("SLURM_STEP_NUM_TASKS");
    return !tasks.empty() && tasks != "1";
}

/// Alone, Open MPI starts a daemon and probes every network, only to find one rank, and a library that is set
/// up for Slurm may abort. They learn of other ranks through these variables.
bool is_certainly_alone() {
    constexpr std::array<std::string_view, 10> launchers{
        "OMPI_COMM_WORLD_", "PMIX_RANK=", "PMIX_NAMESPACE=",   "PMI_",        "ALPS_APP_", "PALS_",
        "FLUX_JOB_",        "JSM_",       "OMPI_PARENT_PORT=", "MPIRUN_RANK="};
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        if (std::ranges::any_of(launchers, [&](auto prefix) { return text.starts_with(prefix); }))
            return false;
    }
    // MPICH's family can be linked to Slurm's own PMI library, which needs only the step's variables.
    return is_open_mpi || !is_one_of_several_slurm_tasks();
}

/// How a launcher tells a process how many it started, and which of them this is.
struct Launcher {
    const char* size;
    const char* rank;
    std::string_view remedy;
};

constexpr std::string_view use_matching_mpirun =
    "Use the mpirun of that library, or srun with the --mpi option that suits it.";

/// The first that has left its mark counts: mpirun may run inside a step of srun, and srun may set PMI_SIZE.
constexpr std::array launchers_by_mark{
    Launcher{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", use_matching_mpirun},
    Launcher{"PMI_SIZE", "PMI_RANK", use_matching_mpirun},
    Launcher{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
             "Give srun the --mpi option that suits that library, such as --mpi=pmix (srun --mpi=list shows "
             "the choices; under knn.sh, set SLURM_MPI_TYPE), or use mpirun."}};

/// It must come before MPI starts, since a library that knows CUDA starts that too.
void take_own_mig_slice() {
    for (const char* name :
         {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"}) {
        const std::string_view text = variable(name);
        int local_rank = 0;
        if (std::from_chars(text.data(), text.data() + text.size(), local_rank).ec != std::errc()) continue;
        if (const auto slice = own_mig_slice(std::string(variable("CUDA_VISIBLE_DEVICES")), local_rank))
            setenv("CUDA_VISIBLE_DEVICES", slice->c_str(), 1);
        return;
    }
}

void prepare_environment() {
    // hwloc would load the OpenCL drivers, and PoCL replaces the process's signal handlers.
    setenv("HWLOC_COMPONENTS", "-opencl", 0);
    // On one node shared memory serves, and probing for network fabrics is most of Open MPI's start-up.
    const std::string_view ranks = variable("OMPI_COMM_WORLD_SIZE");
    if (!ranks.empty() && ranks == variable("OMPI_COMM_WORLD_LOCAL_SIZE")) setenv("OMPI_MCA_pml", "ob1", 0);
}

}  // namespace

MpiRuntime::MpiRuntime() {
    prepare_environment();
    if (is_certainly_alone()) return;
    take_own_mig_slice();
    int provided = MPI_THREAD_SINGLE;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    if (provided < MPI_THREAD_FUNNELED) {
        MPI_Finalize();
        throw Error("this MPI library does not allow threads. Build with one that has MPI_THREAD_FUNNELED.");
    }
    world_ = Group(make_mpi_transport(MPI_COMM_WORLD));
}

MpiRuntime::~MpiRuntime() {
    if (!world_.uses_mpi()) return;
    // srun answers the first rank's failure with SIGTERM for the rest, and would report that as the outcome.
    std::signal(SIGTERM, SIG_IGN);
    // Some libraries spin in MPI_Finalize until the last rank arrives.
    world_.barrier();
    world_ = Group::solo();
    MPI_Finalize();
}

std::optional<std::string> MpiRuntime::lone_rank() const {
    if (world_.size() > 1) return std::nullopt;
    for (const Launcher& launcher : launchers_by_mark) {
        const std::string_view size = variable(launcher.size);
        if (size.empty()) continue;
        if (size == "1") break;
        return fmt::format(
            "the launcher started {} processes, but each is alone: they cannot find "
            "each other through {}. {}",
            size, mpi_description(), launcher.remedy);
    }
    return std::nullopt;
}

void MpiRuntime::abort(ExitCode code) const {
    if (world_.uses_mpi()) MPI_Abort(MPI_COMM_WORLD, static_cast<int>(code));
    std::_Exit(static_cast<int>(code));
}

bool is_first_process() {
    const auto* const launcher = std::ranges::find_if(
        launchers_by_mark, [](const Launcher& one) { return !variable(one.size).empty(); });
    return launcher == launchers_by_mark.end() || variable(launcher->rank).empty() ||
           variable(launcher->rank) == "0";
}

void end_unfed_input() {
    if (variable("MPI_LOCALRANKID").empty() || is_first_process()) return;
    [[maybe_unused]] const std::FILE* input = std::freopen("/dev/null", "r", stdin);
}

std::string mpi_description() {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    std::string line = text.data();
    line.resize(std::min(line.size(), line.find_first_of(",\n")));
    std::ranges::replace(line, '\t', ' ');
    return line;
}

}  // namespace knn

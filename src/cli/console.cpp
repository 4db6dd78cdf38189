#include "cli/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace knn::cli {
namespace {

/// A message that cannot be written must not end a search, so failures are ignored.
void write_now(std::FILE* stream, std::string_view text) {
    if (text.empty()) return;
    std::fwrite(text.data(), 1, text.size(), stream);
    std::fflush(stream);
}

std::string link_target(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::read_symlink(path, ignored).string();
}

std::string program_of(const std::string& process) {
    return std::filesystem::path(link_target(process + "/exe")).filename().string();
}

std::string parent_of(const std::string& process) {
    std::ifstream status(process + "/status");
    std::string word;
    while (status >> word && word != "PPid:") continue;
    status >> word;
    return "/proc/" + word;
}

/// mpirun gives its ranks a pipe for standard error, and copies from it to its own.
bool launcher_writes_to_terminal() {
    constexpr std::array<std::string_view, 4> launchers{"orterun", "prterun", "prte", "mpiexec.hydra"};
    std::string parent = parent_of("/proc/self");
    if (program_of(parent) == "hydra_pmi_proxy") parent = parent_of(parent);
    return std::ranges::count(launchers, program_of(parent)) > 0 &&
           link_target(parent + "/fd/2").starts_with("/dev/pts/");
}

bool errors_go_to_terminal() {
    const char* const kind = std::getenv("TERM");
    if (kind != nullptr && std::string_view(kind) == "dumb") return false;
    return isatty(STDERR_FILENO) != 0 || launcher_writes_to_terminal();
}

}  // namespace

void Console::print(std::string_view text) const {
    if (is_root_) write_now(stdout, fmt::format("{}{}", text, text.ends_with('\n') ? "" : "\n"));
}

void Console::say(std::string_view text) const {
    if (!quiet_) print(text);
}

void Console::warn(const std::vector<std::string>& warnings) const {
    if (!is_root_ || quiet_) return;
    for (const std::string& text : warnings) write_now(stderr, fmt::format("knn_mpi: warning: {}\n", text));
}

ProgressStyle Console::progress_style() const {
    if (!is_root_ || quiet_) return ProgressStyle::none;
    return errors_go_to_terminal() ? ProgressStyle::bar : ProgressStyle::log;
}

void print_error(std::string_view message) {
    write_now(stderr, fmt::format("knn_mpi: error: {}\n", message));
}

void print_notice(std::string_view message) {
    write_now(stderr, fmt::format("knn_mpi: {}\n", message));
}

ProgressLine::ProgressLine(const Console& console, double total, std::string unit)
    : style_(console.progress_style()), meter_(style_, std::move(unit)), total_(total) {}

ProgressLine::~ProgressLine() {
    if (style_ == ProgressStyle::bar) write_now(stderr, "\r\033[K");
}

void ProgressLine::update(double share_done) {
    write_now(stderr, meter_.update(share_done * total_, total_, stopwatch_.seconds()));
}

std::string format_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
    std::vector<size_t> widths(alignment.size());
    for (const auto& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string table;
    for (const auto& row : rows) {
        if (!table.empty()) table += '\n';
        for (size_t i = 0; i < row.size(); ++i) {
            const std::string padding(widths[i] - row[i].size(), ' ');
            table += (alignment[i] == '>' ? padding + row[i] : row[i] + padding) + "  ";
        }
        table.erase(table.find_last_not_of(' ') + 1);
    }
    return table;
}

}  // namespace knn::cli

#include "cli/report.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "core/error.hpp"
#include "io/output_path.hpp"

namespace knn::cli {
namespace {

using Json = nlohmann::ordered_json;

Json pair_count(Pairs pairs) {
    return pairs <= INT64_MAX ? Json(static_cast<int64_t>(pairs)) : Json(static_cast<double>(pairs));
}

Json to_json(const SearchReport& report, std::span<const Placement> ranks) {
    const PhaseSeconds& seconds = report.seconds;
    const PairCounts& pairs = report.pairs;
    Json json{{"knn_mpi_version", KNN_VERSION},
              {"seconds",
               {{"total", seconds.total},
                {"setup", seconds.setup},
                {"read_wait", seconds.read_wait},
                {"scan", seconds.scan},
                {"merge", seconds.merge},
                {"write", seconds.write}}},
              {"pairs",
               {{"total", pair_count(pairs.total)},
                {"resumed", pair_count(pairs.resumed)},
                {"pruned", pair_count(pairs.pruned)},
                {"reranked", pairs.reranked}}},
              {"bytes_exchanged", report.bytes_exchanged},
              {"split", split_name(report.split)},
              {"method", method_name(report.method)},
              {"filter", report.filter_name},
              {"longest_launch_seconds", report.longest_launch_seconds}};
    for (const Placement& rank : ranks) {
        json["ranks"].push_back({{"host", rank.host},
                                 {"backend", rank.backend},
                                 {"device", rank.device},
                                 {"threads", rank.budget.threads}});
    }
    return json;
}

void write_by_rename(const std::string& path, const std::string& text) {
    const std::string temporary =
        std::filesystem::path(path).replace_filename(fmt::format(".knn_mpi.{:08x}", std::random_device()()));
    const auto failure = [&path](int code) {
        return Error(
            fmt::format("the result is written, but the report {} is not: {}.", path, std::strerror(code)));
    };
    std::FILE* const file = std::fopen(temporary.c_str(), "wx");
    if (file == nullptr) throw failure(errno);
    const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size() &&
                         std::fflush(file) == 0 && fsync(fileno(file)) == 0;
    if (std::fclose(file) == 0 && written && std::rename(temporary.c_str(), path.c_str()) == 0) return;
    const int code = errno;
    std::remove(temporary.c_str());
    throw failure(code);
}

}  // namespace

void check_report(const std::string& path, const std::string& out, std::span<const std::string> inputs) {
    check_report_path(path, out, inputs);
    check_output_path(path, true, inputs);
    char first = '{';
    std::ifstream(path) >> first;
    if (first == '{' && !std::filesystem::is_symlink(path)) return;
    throw InputError(fmt::format(
        "--report {} exists, and is a link or no report. Choose another name, or remove it.", path));
}

void write_report(const std::string& path, const SearchReport& report, std::span<const Placement> ranks) {
    write_by_rename(path, to_json(report, ranks).dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

std::string json_library_version() {
    return fmt::format("{}.{}.{}", NLOHMANN_JSON_VERSION_MAJOR, NLOHMANN_JSON_VERSION_MINOR,
                       NLOHMANN_JSON_VERSION_PATCH);
}

}  // namespace knn::cli

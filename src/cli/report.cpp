#include "cli/report.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "storage/file/output_path.hpp"
#include "storage/file/partial_file.hpp"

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
              {"bytes_spilled", report.bytes_spilled},
              {"split", split_name(report.split)},
              {"method", method_name(report.method)},
              {"filter", report.filter_name},
              {"longest_launch_seconds", report.longest_launch_seconds}};
    for (size_t i = 0; i < ranks.size(); ++i) {
        const Placement& rank = ranks[i];
        json["ranks"].push_back({{"host", rank.host},
                                 {"backend", rank.backend},
                                 {"device", rank.device},
                                 {"threads", rank.budget.threads},
                                 {"bytes_written", report.bytes_written[i]},
                                 {"bytes_received", report.bytes_received[i]}});
        if (!report.bucket_rows.empty()) json["ranks"].back()["bucket_rows"] = report.bucket_rows[i];
    }
    return json;
}

bool is_report(const std::string& path) {
    constexpr int64_t most_bytes = 64 * mebibyte;
    const Json json = Json::parse(InputFile(path).head(most_bytes), nullptr, false);
    return json.contains("knn_mpi_version") && json.contains("pairs");
}

}  // namespace

void check_report(const std::string& path, const std::string& out, std::span<const std::string> inputs) {
    check_report_path(path, out, inputs);
    check_output_path(path, true, inputs);
    const std::optional<FileStamp> stamp = stamp_of(path);
    if (!std::filesystem::is_symlink(path) && (!stamp || stamp->bytes == 0 || is_report(path))) return;
    throw InputError(fmt::format(
        "--report {} exists, and is a link or no report. Choose another name, or remove it.", path));
}

void write_report(const std::string& path, const SearchReport& report, std::span<const Placement> ranks) {
    const std::string text =
        to_json(report, ranks).dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
    try {
        // The tasks of a job array may all name one report.
        PartialFile file(path, {.overwrite = true, .patience = std::chrono::seconds(10)});
        file.write(0, text.data(), std::ssize(text));
        file.commit(PartialFile::OnFailure::remove);
    } catch (const Error& error) {
        throw Error(fmt::format("the result is written, but not the report. {}", error.what()));
    }
}

std::string json_library_version() {
    return fmt::format("{}.{}.{}", NLOHMANN_JSON_VERSION_MAJOR, NLOHMANN_JSON_VERSION_MINOR,
                       NLOHMANN_JSON_VERSION_PATCH);
}

}  // namespace knn::cli

#include "cli/progress.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/values.hpp"

namespace knn::cli {
namespace {

constexpr int bar_cells = 24;
constexpr double bar_interval_seconds = 0.2;
constexpr double shortest_log_interval_seconds = 10;
constexpr double longest_log_interval_seconds = 300;

}  // namespace

std::string ProgressMeter::update(double done, double total, double seconds) {
    if (style_ == ProgressStyle::none || total <= 0) return {};
    // A log's lines thin out as the task goes on, so that a job of days leaves a readable one.
    const double due_seconds =
        style_ == ProgressStyle::bar
            ? shown_at_seconds_ + bar_interval_seconds
            : std::max(shown_at_seconds_, 0.0) +
                  std::clamp(shown_at_seconds_, shortest_log_interval_seconds, longest_log_interval_seconds);
    if (seconds < due_seconds) return {};
    shown_at_seconds_ = seconds;

    const double share = std::clamp(done / total, 0.0, 1.0);
    std::string text = fmt::format("{}%", static_cast<int>(100 * share));
    if (share > 0 && seconds > 0) {
        text += fmt::format(", {} {}/s, {} left", format_rate(done / seconds), unit_,
                            format_duration(seconds * (1 - share) / share));
    }
    if (style_ == ProgressStyle::log) return fmt::format("After {}: {}\n", format_duration(seconds), text);
    const std::string filled(static_cast<size_t>(share * bar_cells), '#');
    return fmt::format("\r[{:.<{}}] {}\033[K", filled, bar_cells, text);
}

}  // namespace knn::cli

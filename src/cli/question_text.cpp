#include "cli/question_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/values.hpp"

namespace knn::cli {
namespace {

/// Empty for no radius.
std::string describe_reach(const ResultHeader& header) {
    const Question& question = header.question;
    if (!question.radius) return "";
    const std::vector<double> radii =
        header.goal.aim == Aim::counts ? header.goal.radii : std::vector{*question.radius};
    return fmt::format(" within {}{}", fmt::join(radii, ", "),
                       question.metric == Metric::great_circle ? " deg" : "");
}

std::string describe_aim(const ResultHeader& header) {
    const Goal& goal = header.goal;
    if (goal.aim == Aim::pairs) return "all rows";
    if (goal.aim == Aim::counts) return "the number of rows";
    if (goal.aim == Aim::components) {
        const std::string size =
            goal.min_size > 1 ? fmt::format(" of {} rows or more", format_count(goal.min_size)) : "";
        return fmt::format("components{}, joining rows", size);
    }
    return fmt::format("the {}{} nearest", goal.kth_only ? "last of the " : "",
                       format_count(header.question.k));
}

}  // namespace

std::string describe_question(const ResultHeader& header) {
    const Question& question = header.question;
    constexpr std::array groupings{"", ", from the same group", ", from other groups"};
    return fmt::format("{}{} by {} distance{}{}{}", describe_aim(header), describe_reach(header),
                       metric_name(question.metric), describe_box(question.box),
                       groupings.at(static_cast<size_t>(question.grouping)),
                       header.goal.skip_invalid ? ", skipping invalid rows" : "");
}

std::string describe_arrays(const ResultHeader& header) {
    const std::string queries = format_count(header.queries());
    if (header.goal.aim == Aim::components) return "/component, " + count_of(header.queries(), "row");
    if (header.goal.aim == Aim::counts)
        return fmt::format("/counts, {} x {}", queries, header.goal.radii.size());
    if (header.goal.aim == Aim::nearest)
        return fmt::format("/neighbors and /distances, {} x {}", queries, format_count(header.list_length()));
    return fmt::format("/offsets, /neighbors and /distances, {} for {}",
                       count_of(header.entries.value_or(0), "neighbour"),
                       count_of(header.queries(), "query", "queries"));
}

std::string describe_skipped(const ResultHeader& header) {
    const std::string rows = count_of(header.skipped.rows, "invalid training row");
    if (!header.has_own_queries()) return rows;
    return fmt::format("{} and {}", rows,
                       count_of(header.skipped.queries, "invalid query", "invalid queries"));
}

}  // namespace knn::cli

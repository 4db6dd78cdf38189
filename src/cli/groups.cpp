#include "cli/groups.hpp"

#include "cli/commands.hpp"

namespace knn::cli {

SharedGroups::SharedGroups(const Group& group, const ResultHeader& header, const std::function<void()>& poll)
    : group_(group) {
    if (header.question.grouping == Grouping::any) return;
    on_root(group, [&] { codes_ = labels_.emplace(header).read(poll); });
    const auto share = [&](GroupCodes& side, RowRange rows) {
        side.first_row = rows.begin;
        group.agree([&] { side.codes.resize(rows.size()); });
        group.broadcast(std::as_writable_bytes(std::span(side.codes)));
    };
    share(codes_.train, header.train_range());
    if (header.has_own_queries())
        share(codes_.query ? *codes_.query : codes_.query.emplace(), header.query_range());
}

std::vector<std::string> SharedGroups::files() const {
    return labels_ ? labels_->files() : std::vector<std::string>();
}

void SharedGroups::check_files() const {
    group_.agree([&] {
        if (labels_) labels_->check_files(codes_);
    });
}

}  // namespace knn::cli

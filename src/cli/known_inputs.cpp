#include "cli/known_inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "cli/commands.hpp"
#include "cli/signals.hpp"
#include "storage/checkpoint/stamps.hpp"

namespace knn::cli {
namespace {

std::string describe_block(const DigestedSource& rows, int64_t block) {
    const RowRange range = rows.rows_of(block);
    return fmt::format("a value among the {} rows from {} on", range.size(), rows.locate(range.begin));
}

InputError changed_meanwhile(const DigestedSource& rows, int64_t block) {
    return InputError(fmt::format(
        "{} changed during the search, or differs between nodes. Run again once all have one version.",
        describe_block(rows, block)));
}

}  // namespace

KnownInputs::KnownInputs(const Group& group, const ShardSource& train, const ShardSource& queries,
                         const ResultHeader& header, int threads)
    : group_(group),
      threads_(threads),
      stamps_(stamp_text(train.catalogue(), queries.catalogue())),
      train_(train, header.train_range()) {
    if (header.has_own_queries()) own_queries_.emplace(queries, header.query_range());
}

std::vector<KnownInputs::Table*> KnownInputs::tables() {
    return own_queries_ ? std::vector{&train_, &*own_queries_} : std::vector{&train_};
}

void KnownInputs::pool(Table& table, std::vector<int64_t> own) {
    // With its top bit flipped, 0 is below every digest.
    for (int64_t& digest : own) digest ^= INT64_MIN;
    std::vector<int64_t> all = own;
    group_.reduce(Reduction::max, all);
    group_.agree([&] {
        for (size_t block = 0; block < all.size(); ++block) {
            const int64_t digest = all[block] ^ INT64_MIN;
            if (digest == 0) continue;
            int64_t& known = table.known[block];
            if ((known != 0 && known != digest) || (own[block] != INT64_MIN && own[block] != all[block]))
                throw changed_meanwhile(table.rows, static_cast<int64_t>(block));
            known = digest;
        }
    });
}

void KnownInputs::learn(Table& table, const std::function<bool(int64_t)>& wanted, bool may_stop) {
    std::vector<int64_t> blocks;
    for (int64_t block = 0; block < std::ssize(table.known); ++block) {
        if (table.known[block] == 0 && wanted(block)) blocks.push_back(block);
    }
    if (blocks.empty()) return;
    std::vector<int64_t> own(table.known.size());
    group_.agree([&] {
        const RowRange share = even_part({0, std::ssize(blocks)}, group_.size(), group_.rank());
        for (int64_t i = share.begin; i < share.end; ++i) {
            if (may_stop) stop_if_signalled();
            own[blocks[i]] = table.rows.read_digest(blocks[i], threads_);
        }
    });
    pool(table, std::move(own));
}

void KnownInputs::catch_up(Table& table) {
    const int64_t blocks = table.rows.block_count();
    std::vector<int64_t> whole(blocks);
    std::vector<int64_t> touched(blocks);
    for (int64_t index = 0; index < blocks; ++index) {
        const DigestedSource::Block block = table.rows.block(index);
        whole[index] = block.digest;
        touched[index] = block.is_touched ? 1 : 0;
    }
    pool(table, std::move(whole));
    // No rank has seen all of a block at the edge of its rows.
    group_.reduce(Reduction::max, touched);
    learn(
        table, [&](int64_t block) { return touched[block] != 0; }, false);
}

InputRecord KnownInputs::record() {
    for (Table* table : tables()) catch_up(*table);
    check_files();
    return {stamps_, train_.known, own_queries_ ? own_queries_->known : std::vector<int64_t>()};
}

InputDigests KnownInputs::digests() {
    for (Table* table : tables()) catch_up(*table);
    InputDigests digests = read_all(false);
    check_files();
    return digests;
}

void KnownInputs::check_files() {
    group_.agree([&] {
        std::vector<RowRange> doubtful;
        const ShardSource* checked = nullptr;
        for (const Table* table : tables()) {
            if (checked != &table->files) doubtful = table->files.check_files();
            checked = &table->files;
            for (int64_t block = 0; !doubtful.empty() && block < std::ssize(table->known); ++block) {
                const auto is_in = [&](RowRange rows) { return overlap(rows, table->rows.rows_of(block)); };
                if (table->known[block] != 0 && std::ranges::any_of(doubtful, is_in) &&
                    table->rows.read_digest(block, threads_) != table->known[block]) {
                    throw changed_meanwhile(table->rows, block);
                }
            }
        }
    });
}

InputDigests KnownInputs::read_all(bool may_stop) {
    std::vector<std::string> texts;
    for (Table* table : tables()) {
        learn(
            *table, [](int64_t) { return true; }, may_stop);
        texts.push_back(table->rows.text(table->known));
    }
    return {texts.front(), texts.back(), stamps_};
}

std::string KnownInputs::newer_than(const std::string& path) {
    std::string newer;
    on_root(group_, [&] {
        for (const Table* table : tables()) {
            if (newer.empty()) newer = newer_input(table->files.catalogue(), path);
        }
    });
    newer = group_.broadcast(newer);
    return newer.empty() ? "" : fmt::format("{} is newer than {}, which holds no digest of it", newer, path);
}

std::string KnownInputs::change_since(const std::string& path, const InputDigests& result) {
    const std::string stamps = group_.broadcast(result.stamps);
    if (stamps.empty()) return newer_than(path);
    if (stamps == stamps_) return "";
    const InputDigests now = read_all(true);
    const char* const side = now.train != result.train   ? "training rows"
                             : now.query != result.query ? "queries"
                                                         : "";
    return group_.broadcast(*side == '\0' ? "" : fmt::format("the {} have changed", side));
}

std::string KnownInputs::change_since(const std::string& path, const InputRecord& checkpoint) {
    const std::string stamps = group_.broadcast(checkpoint.stamps);
    if (stamps.empty()) {
        std::string change = newer_than(path);
        // Its lists may rest on any row, and the next checkpoint must say so.
        if (change.empty()) std::ignore = read_all(true);
        return change;
    }
    std::vector<std::vector<int64_t>> saved{checkpoint.train_blocks, checkpoint.query_blocks};
    const std::vector<Table*> sides = tables();
    for (size_t side = 0; side < sides.size(); ++side) {
        Table& table = *sides[side];
        saved[side].resize(table.known.size());
        group_.broadcast(std::as_writable_bytes(std::span(saved[side])));
        if (stamps != stamps_)
            learn(
                table, [&](int64_t block) { return saved[side][block] != 0; }, true);
        for (int64_t block = 0; block < std::ssize(table.known); ++block) {
            if (saved[side][block] != 0 && table.known[block] != 0 &&
                table.known[block] != saved[side][block])
                return describe_block(table.rows, block) + " has changed";
        }
    }
    for (size_t side = 0; side < sides.size(); ++side) pool(*sides[side], saved[side]);
    return "";
}

}  // namespace knn::cli

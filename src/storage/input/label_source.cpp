#include "storage/input/label_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "storage/input/formats.hpp"
#include "storage/input/listing.hpp"
#include "storage/shard/box.hpp"

namespace knn {
namespace {

LabelShard open_label_shard(const ShardName& name, const LabelOptions& options) {
    const Format& format = format_of(name.path);
    return format.open_labels ? format.open_labels(name, options)
                              : stored_labels(format.probe(name, {}), format.open_reader);
}

std::vector<LabelShard> open_shards(const std::vector<ShardName>& names, const LabelOptions& options) {
    std::vector<LabelShard> shards;
    shards.reserve(names.size());
    for (const ShardName& name : names) shards.push_back(open_label_shard(name, options));
    if (std::ranges::all_of(shards, &LabelShard::lacks_group))
        throw no_such_labels(names.front(), candidates_of(names.front().path));
    // Where one shard has the code 01, the 12 in another text table is a code too.
    if (std::ranges::count(shards, ValueKind::text, &LabelShard::kind) == 0) return shards;
    for (LabelShard& shard : shards) {
        if (!shard.headed.has_value() || shard.kind == ValueKind::text) continue;
        shard = open_label_shard(shard.name, {LabelUse::text, options.header});
    }
    return shards;
}

/// The number never decides what a first line is: a heading would make up for a missing label.
void check_rows(const std::vector<LabelShard>& shards, int64_t rows, const LabelOptions& options) {
    double found = 0;  // in floating point, because a header can claim any number
    for (const LabelShard& shard : shards) found += static_cast<double>(shard.rows);
    const double surplus = found - static_cast<double>(rows);
    if (surplus == 0) return;
    const auto headed = static_cast<double>(std::ranges::count(shards, true, &LabelShard::headed));
    const auto bare = static_cast<double>(std::ranges::count(shards, false, &LabelShard::headed));
    std::string_view remedy;
    if (!options.header && surplus < 0 && -surplus <= headed)
        remedy = " If the first line is no heading, pass --header no.";
    if (!options.header && surplus > 0 && surplus <= bare)
        remedy = " If the first line is a heading, pass --header yes.";
    throw InputError(
        fmt::format("{}{} {:.0f} rows{}, and the {} has {}. Give one label or target for each of "
                    "its rows, in their order.{}",
                    shards.front().name.text(), shards.size() == 1 ? " has" : " and the shards after it have",
                    found, headed > 0 ? " below the headings" : "", options.table, rows, remedy));
}

}  // namespace

struct LabelSource::State {
    std::vector<LabelShard> shards;  ///< those with rows; one without, if none has any
    std::vector<int64_t> first_rows{0};
    ValueKind kind = ValueKind::integer;
    std::set<std::string> files;

    [[nodiscard]] size_t shard_of(int64_t row) const {
        return std::ranges::upper_bound(first_rows, row) - first_rows.begin() - 1;
    }

    /// Calls take(shard, values) for each shard's part of the range.
    void read(RowRange range, const std::function<void(const LabelShard&, LabelValues)>& take) const {
        if (range.empty()) return;
        if (range.begin < 0 || range.end > first_rows.back()) {
            throw Error(
                fmt::format("Labels {} to {} were asked of {}.", range.begin, range.end, first_rows.back()));
        }
        for (size_t i = shard_of(range.begin); first_rows[i] < range.end; ++i) {
            const RowRange part = intersection(range, {first_rows[i], first_rows[i + 1]});
            take(shards[i], shards[i].read({part.begin - first_rows[i], part.end - first_rows[i]}));
        }
    }

    void require(bool suitable) const {
        if (!suitable) throw Error(fmt::format("{} was read as the wrong kind.", shards.front().name.text()));
    }
};

LabelSource::LabelSource(std::span<const std::string> sources, int64_t rows, const LabelOptions& options)
    : state_(std::make_unique<State>()) {
    std::vector<LabelShard>& shards = state_->shards;
    shards = open_shards(list_label_shards(sources), options);
    check_rows(shards, rows, options);
    for (const std::string& list : list_files(sources)) state_->files.insert(list);
    for (const LabelShard& shard : shards) state_->files.insert(shard.files.begin(), shard.files.end());
    if (rows > 0) std::erase_if(shards, [](const LabelShard& shard) { return shard.rows == 0; });

    const LabelShard& first = shards.front();
    for (const LabelShard& shard : shards) {
        if (shard.columns < 1 || shard.columns > max_columns) {
            throw InputError(fmt::format("{} has {} columns. Give from 1 to {}.", shard.name.text(),
                                         shard.columns, max_columns));
        }
        if (shard.columns != first.columns) {
            throw InputError(fmt::format("{} has {} columns, but {} has {}. Give shards of one width.",
                                         shard.name.text(), shard.columns, first.name.text(), first.columns));
        }
        if ((shard.kind == ValueKind::text) != (first.kind == ValueKind::text)) {
            throw InputError(
                fmt::format("One of {} and {} holds text, and the other numbers. Give shards of one kind.",
                            first.name.text(), shard.name.text()));
        }
        state_->kind = std::max(state_->kind, shard.kind);
        state_->first_rows.push_back(state_->first_rows.back() + shard.rows);
    }
}

LabelSource::LabelSource(LabelSource&&) noexcept = default;
LabelSource& LabelSource::operator=(LabelSource&&) noexcept = default;
LabelSource::~LabelSource() = default;

int64_t LabelSource::rows() const {
    return state_->first_rows.back();
}

int64_t LabelSource::columns() const {
    return state_->shards.front().columns;
}

bool LabelSource::one_dimensional() const {
    return state_->shards.front().one_dimensional;
}

ValueKind LabelSource::kind() const {
    return state_->kind;
}

std::vector<int64_t> LabelSource::read_integers(RowRange range) const {
    state_->require(kind() <= ValueKind::unsigned_integer);
    std::vector<int64_t> all;
    state_->read(range, [&](const LabelShard& shard, const LabelValues& values) {
        if (shard.kind != kind() && std::ranges::min(values.integers) < 0) {
            throw InputError(fmt::format(
                "{} holds a negative number, and another shard is uint64. Give shards of one type.",
                shard.name.text()));
        }
        all.insert(all.end(), values.integers.begin(), values.integers.end());
    });
    return all;
}

std::vector<double> LabelSource::read_reals(RowRange range) const {
    state_->require(kind() != ValueKind::text);
    std::vector<double> all;
    state_->read(range, [&](const LabelShard& shard, const LabelValues& values) {
        all.insert(all.end(), values.reals.begin(), values.reals.end());
        for (const int64_t value : values.integers) {
            all.push_back(shard.kind == ValueKind::integer
                              ? static_cast<double>(value)
                              : static_cast<double>(static_cast<uint64_t>(value)));
        }
    });
    return all;
}

std::vector<std::string> LabelSource::read_texts(RowRange range) const {
    state_->require(kind() == ValueKind::text);
    std::vector<std::string> all;
    state_->read(range, [&](const LabelShard&, LabelValues values) {
        std::ranges::move(values.texts, std::back_inserter(all));
    });
    return all;
}

std::string LabelSource::locate(int64_t row) const {
    if (row < 0 || row >= rows()) return fmt::format("row {}", row);
    const size_t shard = state_->shard_of(row);
    return fmt::format("row {} of {}", row - state_->first_rows[shard], state_->shards[shard].name.text());
}

std::vector<std::string> LabelSource::files() const {
    return {state_->files.begin(), state_->files.end()};
}

}  // namespace knn

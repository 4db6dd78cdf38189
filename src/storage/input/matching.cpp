// The part of catalogue.hpp that checks that a column means the same in every shard.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/units.hpp"
#include "storage/input/catalogue.hpp"
#include "storage/input/formats.hpp"
#include "storage/shard/columns.hpp"
#include "storage/shard/shard_reader.hpp"

namespace knn {
namespace {

using ShardList = std::vector<const Shard*>;

/// Columns are taken by position, so a heading must not move. Headings that are all different are taken for
/// other names of the same things; only some being so means other things, unless a range was asked for.
void check_same_headings(const Shard& a, const Shard& b, const ColumnChoice& choice) {
    std::set<std::string> names;
    for (const std::string& heading : a.headings) names.insert(loose_name(heading));
    std::vector<size_t> differing;
    for (size_t i = 0; i < std::min(a.headings.size(), b.headings.size()); ++i) {
        const std::string name = loose_name(b.headings[i]);
        if (name == loose_name(a.headings[i])) continue;
        differing.push_back(i);
        if (!names.contains(name)) continue;
        throw InputError(
            fmt::format("The column {} is in another place in {} than in {}. Match the columns by name with "
                        "--columns, among: {}.",
                        b.headings[i], b.name.text(), a.name.text(), list_names(a.headings)));
    }
    if (!choice.all() || a.columns != b.columns || differing.empty() || differing.size() == a.headings.size())
        return;
    throw InputError(fmt::format(
        "{} has the column {} where {} has {}. Name those that they share with --columns, or pass "
        "--columns 0:{} to match the columns by position.",
        b.name.text(), b.headings[differing.front()], a.name.text(), a.headings[differing.front()],
        a.columns));
}

/// AnnData numbers the variables that were given no names, and those say nothing about ones that were.
bool is_unnamed_beside(const std::vector<std::string>& names, const std::vector<std::string>& others,
                       const ColumnChoice& choice) {
    int64_t number = choice.range ? choice.range->begin : 0;
    return std::ranges::all_of(names,
                               [&](const std::string& name) { return name == std::to_string(number++); }) &&
           std::ranges::any_of(others, [](const std::string& name) {
               return name.find_first_not_of("0123456789") != std::string::npos;
           });
}

void check_same_variables(const Shard& a, const ReadOptions& options, const Shard& b,
                          const ReadOptions& of_b) {
    const std::vector<std::string> first = format_of(a).variable_names(a.name, options);
    const std::vector<std::string> second = format_of(b).variable_names(b.name, of_b);
    if (is_unnamed_beside(first, second, options.columns) || is_unnamed_beside(second, first, of_b.columns))
        return;
    const auto [own, other] = std::ranges::mismatch(first, second);
    if (own == first.end() || other == second.end()) return;  // The widths are checked elsewhere.
    const bool are_same =
        std::multiset(first.begin(), first.end()) == std::multiset(second.begin(), second.end());
    const char* const things = options.transposed ? "cells" : "genes";
    throw InputError(fmt::format(
        "{} has {} {}: {} where {} has {}. Save both with the same {} in one order, as {} gives.",
        b.name.text(), are_same ? "another order of" : "other", things, *other, a.name.text(), *own, things,
        options.transposed ? "second[first.obs_names]" : "second[:, first.var_names]"));
}

/// Compares one shard for each value of `key` with the first and the latest before it. An empty key says
/// nothing.
template <typename Key, typename Compare>
void compare_distinct(const ShardList& shards, Key Shard::*key, const Compare& compare) {
    ShardList distinct;
    for (const Shard* shard : shards) {
        if (shard->*key == Key{}) continue;
        if (!distinct.empty() &&
            (distinct.front()->*key == shard->*key || distinct.back()->*key == shard->*key))
            continue;
        if (!distinct.empty()) compare(*distinct.front(), *shard);
        if (distinct.size() > 1) compare(*distinct.back(), *shard);
        distinct.push_back(shard);
    }
}

/// Signs that are saved one to a byte, as -1 and 1, differ in seven bits and not in one.
void check_not_signs(const Shard& shard) {
    const int64_t rows = std::min(shard.rows, divide_up(4096, shard.columns));
    std::vector<int8_t> values(rows * shard.columns);
    ShardReader(shard, format_of(shard).open_reader)
        .read({0, rows}, scalar_of(shard.type), reinterpret_cast<std::byte*>(values.data()));
    if (std::ranges::min(values) != -1 || std::ranges::max(values) != 1) return;
    throw InputError(fmt::format(
        "{} starts with values from -1 to 1, which look like signs, and --metric hamming counts all eight "
        "bits of an int8. Save x > 0 as booleans; or x.view('uint8') if they are packed bits.",
        shard.name.text()));
}

/// Tools make int8 of packed bits either by taking the same bytes or by subtracting 128. Both keep every
/// distance among int8 rows, but they disagree about the distance to a uint8 row.
void check_same_packing(const ShardList& shards) {
    const auto signed_shard = std::ranges::find(shards, ElementType::int8, &Shard::type);
    if (signed_shard == shards.end()) return;
    if (const auto other = std::ranges::find(shards, ElementType::uint8, &Shard::type);
        other != shards.end()) {
        throw InputError(fmt::format(
            "{} holds bits as int8, and {} as {}. An int8 may be the same byte as a uint8, or 128 less, "
            "so save both in one type.",
            (*signed_shard)->name.text(), (*other)->name.text(), (*other)->stored_type));
    }
    check_not_signs(**signed_shard);
}

}  // namespace

void check_columns(const Catalogue& train, const Catalogue& queries) {
    ShardList shards;
    for (const Catalogue* side : {&train, &queries}) {
        for (const Shard& shard : side->shards()) {
            if (shard.rows > 0) shards.push_back(&shard);
        }
    }
    const auto is_query = [&](const Shard* shard) {
        return !std::less()(shard, &queries.shards().front()) &&
               !std::less()(&queries.shards().back(), shard);
    };
    const auto options_of = [&](const Shard& shard) {
        return (is_query(&shard) ? queries : train).options();
    };
    compare_distinct(shards, &Shard::headings, [&](const Shard& a, const Shard& b) {
        // Each side's own choice says which of its columns match the other's.
        if (options_of(a) == options_of(b)) check_same_headings(a, b, options_of(a).columns);
    });
    compare_distinct(shards, &Shard::variables_digest, [&](const Shard& a, const Shard& b) {
        check_same_variables(a, options_of(a), b, options_of(b));
    });
    if (train.holds_bits()) check_same_packing(shards);
}

}  // namespace knn

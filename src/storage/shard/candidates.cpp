#include "storage/shard/candidates.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "storage/file/natural_order.hpp"
#include "storage/shard/columns.hpp"

namespace knn {
namespace {

using enum Candidate::Kind;

/// In natural order.
Candidates only(Candidates candidates, std::initializer_list<Candidate::Kind> kinds) {
    std::erase_if(candidates, [&](const Candidate& one) { return std::ranges::count(kinds, one.kind) == 0; });
    std::ranges::sort(candidates, natural_less, &Candidate::dataset);
    return candidates;
}

/// A group of one column is not worth offering.
Candidates tables_among(const Candidates& all) {
    Candidates tables = only(all, {table, group});
    std::erase_if(tables, [](const Candidate& one) { return one.kind == group && one.columns < 2; });
    return tables;
}

std::string describe(const Candidates& candidates) {
    std::vector<std::string> entries;
    for (const Candidate& one : candidates) {
        const std::string shape =
            one.kind == column ? std::to_string(one.rows) : fmt::format("{} x {}", one.rows, one.columns);
        entries.push_back(fmt::format("{} ({}, {})", one.dataset, shape, one.stored_type));
    }
    return list_names(entries);
}

/// Ends a message about a dataset that was not found, or not chosen.
std::string how_to_choose(const Candidates& all) {
    const Candidates matrices = only(all, {matrix});
    const Candidates tables = tables_among(all);
    const Candidates sparse_ones = only(all, {sparse});
    if (matrices.empty() && tables.empty() && sparse_ones.empty()) {
        return "Store the points as a 2-D numeric dataset, a row each, or leave the file out.";
    }
    std::string text;
    if (!matrices.empty()) text += fmt::format("Its 2-D numeric datasets are: {}. ", describe(matrices));
    if (!sparse_ones.empty()) text += fmt::format("Its sparse matrices are: {}. ", describe(sparse_ones));
    if (!tables.empty())
        text += fmt::format("Its tables, for use with --columns, are: {}. ", describe(tables));
    return text + "Choose one as PATH:DATASET.";
}

bool has_columns(const Candidate& candidate, const std::vector<std::string>& names) {
    return std::ranges::all_of(names, [&](const std::string& name) {
        return std::ranges::count(candidate.names, loose_name(name), loose_name) > 0;
    });
}

std::string how_to_choose_labels(const Candidates& all) {
    return fmt::format("It has: {}. Choose one as PATH:DATASET.", describe(only(all, {column, matrix})));
}

/// What cannot be opened may be the very dataset that is wanted, so no other is chosen in its place.
void check_all_opened(const std::string& path, const Candidates& all, const std::string& choices) {
    const Candidates found = only(all, {unopened});
    if (found.empty()) return;
    throw AmbiguousDataset(fmt::format("{} has no default dataset, because {} in it cannot be opened: {}. "
                                       "Mend that, or name another. {}",
                                       path, found.front().dataset, found.front().stored_type, choices),
                           path);
}

/// Nor in place of what has the name of the points, and cannot be searched as it is. AnnData calls them X.
void check_none_passed_over(const std::string& path, const Candidates& all, const Candidate& chosen,
                            const std::string& usual) {
    for (const Candidate& one : only(all, {sparse, other, table})) {
        if (one.dataset != usual && one.dataset != "X") continue;
        if (chosen.dataset == one.dataset || chosen.dataset.starts_with(one.dataset + '/')) continue;
        const char* const what = one.kind == sparse  ? "a sparse matrix"
                                 : one.kind == table ? "a table of named columns"
                                                     : "not 2-D";
        throw AmbiguousDataset(fmt::format("{} has no default dataset, because {} is {}. {}", path,
                                           one.dataset, what, how_to_choose(all)),
                               path);
    }
}

}  // namespace

Candidate array_candidate(const std::string& dataset, std::span<const int64_t> shape,
                          const std::vector<Field>& fields) {
    const Field& first = fields.front();
    Candidate found{dataset, shape.empty() ? 0 : shape[0], shape.size() == 2 ? shape[1] : 1,
                    first.scalar.name(), other};
    if (!first.name.empty() && shape.size() == 1) {
        found = {dataset, shape[0], 0, "compound", table};
        for (const Field& field : fields) {
            found.names.push_back(field.name);
            found.columns += field.count;
        }
    } else if ((shape.size() == 1 || shape.size() == 2) &&
               (first.scalar.is_number() || first.scalar.is_text())) {
        found.kind = shape.size() == 2 && first.scalar.is_number() ? matrix : column;
    }
    return found;
}

Candidates usable_candidates(const Candidates& all) {
    Candidates usable = only(all, {matrix});
    std::ranges::copy(only(all, {sparse}), std::back_inserter(usable));
    std::ranges::copy(tables_among(all), std::back_inserter(usable));
    return usable;
}

InputError no_such_dataset(const ShardName& name, const Candidates& all) {
    return InputError(fmt::format("{} has no dataset {}. {}", name.path, name.dataset, how_to_choose(all)));
}

InputError no_such_labels(const ShardName& name, const Candidates& all) {
    return InputError(fmt::format("{} has no dataset of labels or targets called {}. {}", name.path,
                                  name.dataset, how_to_choose_labels(all)));
}

InputError sparse_matrix(const ShardName& name) {
    return InputError(
        fmt::format("{} is a sparse matrix of a kind that is not read. Save it as CSR, in AnnData or with "
                    "scipy.sparse.save_npz(FILE, x.tocsr()), or save it dense.",
                    name.text()));
}

std::string choose_dataset(const std::string& path, const Candidates& all, Side side,
                           const ColumnChoice& columns) {
    Candidates fitting;
    if (!columns.names.empty()) {
        std::ranges::copy_if(all, std::back_inserter(fitting),
                             [&](const Candidate& one) { return has_columns(one, columns.names); });
        // With a name mistyped, the only table gives the better message.
        if (fitting.empty()) fitting = tables_among(all);
    }
    if (fitting.empty()) fitting = only(all, {matrix});
    if (fitting.empty()) fitting = only(all, {table});

    std::string usual = side == Side::train ? "train" : "test";
    if (std::ranges::count(fitting, usual, &Candidate::dataset) > 0) return usual;
    check_all_opened(path, all, how_to_choose(all));
    if (fitting.size() == 1) {
        if (columns.names.empty()) check_none_passed_over(path, all, fitting.front(), usual);
        return fitting.front().dataset;
    }
    if (!fitting.empty()) {
        throw AmbiguousDataset(
            fmt::format("{} has several datasets to choose from, and none is called {}. {}", path, usual,
                        how_to_choose(all)),
            path);
    }
    // Other sparse matrices are mostly graphs.
    for (const Candidate& one : only(all, {sparse})) {
        if (one.dataset == usual || one.dataset == "X" || one.dataset == "/") return one.dataset;
    }
    const std::string message = fmt::format("{} has no 2-D numeric dataset. {}", path, how_to_choose(all));
    if (!usable_candidates(all).empty()) throw AmbiguousDataset(message, path);
    throw InputError(message + " If only this shard lacks the dataset, name it as PATH:DATASET.");
}

std::string choose_labels(const std::string& path, const Candidates& all) {
    check_all_opened(path, all, how_to_choose_labels(all));
    const Candidates fitting = only(all, {column, matrix});
    if (fitting.size() == 1) return fitting.front().dataset;
    throw InputError(
        fmt::format("{} needs the name of its labels or targets. {}", path, how_to_choose_labels(all)));
}

}  // namespace knn

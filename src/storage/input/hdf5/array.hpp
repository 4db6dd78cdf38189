#pragma once

// One dataset, as the tool that wrote it shows it. The lock must be held.

#include <optional>
#include <string>
#include <vector>

#include "storage/hdf5/types.hpp"
#include "storage/shard/shard.hpp"

namespace knn::hdf5 {

struct Outline {
    size_t rank = 0;
    /// Of one or two axes. MATLAB stores them the other way round.
    int64_t rows = 0;
    int64_t columns = 1;
    bool is_matlab = false;
    /// MATLAB and pandas store a few meaningless values in place of an empty array.
    bool is_placeholder = false;
    bool has_records = false;
    bool has_text = false;
    std::optional<StoredType> number;
};

Outline outline_of(hid_t dataset, const Checker& check);

/// A field of a dataset of records.
struct Member {
    std::string name;
    int64_t offset = 0;
    int64_t count = 1;
    bool is_array = false;
    bool is_text = false;
    std::optional<StoredType> number;
};

std::vector<Member> members_of(hid_t dataset, const Checker& check);

/// Proves that all of a dataset of numbers, or of these numeric `fields` of its records, can be read, and
/// decides how. It has one or two axes. With `turned`, points are the columns that its tool shows.
StoredArray open_array(hid_t dataset, const ShardName& name, const std::vector<std::string>& fields,
                       bool turned, const ReadOptions& options);

/// Gives an array that has its fields the meaning of the dataset's attributes: how values are packed, and
/// which are missing.
void read_packing(hid_t dataset, StoredArray& array);

/// The strings that mean "no data" in a dataset of text.
std::vector<std::string> missing_texts(hid_t dataset, const Checker& check);

}  // namespace knn::hdf5

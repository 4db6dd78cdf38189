#include "storage/result/result_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/validate.hpp"
#include "storage/hdf5/attributes.hpp"
#include "storage/hdf5/library.hpp"

namespace knn {
namespace {

using hdf5::Checker;
using hdf5::Handle;

InputError no_result(const std::string& path, const std::string& why) {
    return InputError(fmt::format(
        "{} is not a result of knn_mpi: {}. Name the file that a search wrote with -o.", path, why));
}

/// Reads the parts of a result file. The library's lock must be held.
class Parser {
public:
    Parser(hid_t file, const std::string& path) : file_(file), check_(path) {}

    [[nodiscard]] bool has_attribute(const char* name) const { return check_(H5Aexists(file_, name)) > 0; }

    [[nodiscard]] int64_t number(const char* name) const {
        int64_t value = 0;
        if (H5Aread(attribute(name).id(), H5T_NATIVE_INT64, &value) < 0) throw wrong(name);
        return value;
    }

    [[nodiscard]] double real(const char* name) const {
        double value = 0;
        if (H5Aread(attribute(name).id(), H5T_NATIVE_DOUBLE, &value) < 0) throw wrong(name);
        return value;
    }

    /// The position of a text among the names.
    [[nodiscard]] size_t choice(const char* name, std::span<const std::string_view> names) const {
        const auto found = std::ranges::find(names, text(name));
        if (found == names.end()) throw wrong(name);
        return found - names.begin();
    }

    [[nodiscard]] std::string text(const char* name) const {
        const Handle found = attribute(name);
        const Handle type = check_.own(H5Aget_type(found.id()));
        if (H5Tis_variable_str(type.id()) <= 0) throw wrong(name);
        char* value = nullptr;
        check_(H5Aread(found.id(), type.id(), static_cast<void*>(&value)));
        return take(value);
    }

    [[nodiscard]] bool flag(const char* name) const { return has_attribute(name) && number(name) != 0; }

    /// Empty if the attribute is absent.
    [[nodiscard]] std::optional<RowRange> range(const char* name, const ShardTable& table) const {
        if (!has_attribute(name)) return std::nullopt;
        std::array<int64_t, 2> ends{};
        if (H5Aread(attribute(name, 2).id(), H5T_NATIVE_INT64, ends.data()) < 0 || ends[0] < 0 ||
            ends[0] > ends[1] || ends[1] > table.total_rows()) {
            throw wrong(name);
        }
        return RowRange{ends[0], ends[1]};
    }

    /// An attribute, or a dataset if it was too long for one. Empty if there is neither.
    [[nodiscard]] std::vector<double> lengths(const char* name) const {
        const bool is_attribute = has_attribute(name);
        const Handle found =
            is_attribute ? Handle(H5Aopen(file_, name, H5P_DEFAULT)) : hdf5::open_dataset(file_, name);
        if (!is_attribute && !found.valid()) return {};
        const Handle space = check_.own(is_attribute ? H5Aget_space(found.id()) : H5Dget_space(found.id()));
        const int64_t count = H5Sget_simple_extent_npoints(space.id());
        if (count < 1 || count > max_columns) throw wrong(name);
        std::vector<double> lengths(count);
        const herr_t status = is_attribute ? H5Aread(found.id(), H5T_NATIVE_DOUBLE, lengths.data())
                                           : H5Dread(found.id(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL,
                                                     H5P_DEFAULT, lengths.data());
        if (status < 0) throw wrong(name);
        return lengths;
    }

    [[nodiscard]] ReadOptions read_options() const {
        ReadOptions options{.allow_unwritten = flag("allow_unwritten"), .transposed = flag("transposed")};
        options.missing_is_nan = flag("skip_invalid");
        if (has_attribute("columns")) options.columns = parse_columns(text("columns"));
        if (has_attribute("header")) options.header = flag("header");
        return options;
    }

    [[nodiscard]] std::vector<std::string> texts(const std::string& name) const {
        const Handle found = hdf5::open_dataset(file_, name);
        if (!found.valid()) throw wrong(name);
        const Box extent = hdf5::dataset_extent(found.id(), check_);
        const Handle type = check_.own(H5Dget_type(found.id()));
        if (extent.size() != 1 || volume(extent) == 0 || volume(extent) > H5Dget_storage_size(found.id()) ||
            H5Tis_variable_str(type.id()) <= 0) {
            throw wrong(name);
        }
        return hdf5::read_strings(found.id(), "", extent.front(), check_);
    }

    /// Empty if the dataset is absent.
    [[nodiscard]] std::vector<std::string> paths(const char* name) const {
        return H5Lexists(file_, name, H5P_DEFAULT) > 0 ? texts(name) : std::vector<std::string>();
    }

    [[nodiscard]] int64_t length(const char* name) const {
        const Handle found = hdf5::open_dataset(file_, name);
        const Box extent = found.valid() ? hdf5::dataset_extent(found.id(), check_) : Box();
        if (extent.size() != 1) throw wrong(name);
        return extent.front().size();
    }

    [[nodiscard]] ShardTable table(const std::string& group) const {
        ShardTable table{texts(group + "/files")};
        const Box extent{{0, std::ssize(table.files)}};
        table.first_row = column(group + "/first_row", extent);
        table.rows = column(group + "/rows", extent);
        int64_t total = 0;
        for (size_t i = 0; i < table.files.size(); ++i) {
            if (table.first_row[i] != total || table.rows[i] < 0 ||
                __builtin_add_overflow(total, table.rows[i], &total)) {
                throw wrong(group + "/first_row");
            }
        }
        return table;
    }

    [[nodiscard]] Handle dataset(const std::string& name, const Box& extent, H5T_class_t kind) const {
        Handle found = hdf5::open_dataset(file_, name);
        if (!found.valid() || hdf5::dataset_extent(found.id(), check_) != extent ||
            H5Tget_class(check_.own(H5Dget_type(found.id())).id()) != kind) {
            throw wrong(name);
        }
        return found;
    }

    [[nodiscard]] InputError wrong(const std::string& name) const {
        return no_result(check_.subject(), fmt::format("its {} is missing or malformed", name));
    }

private:
    /// Copies and frees a string that the library allocated.
    static std::string take(char* text) {
        std::string copy = text == nullptr ? "" : text;
        H5free_memory(text);
        return copy;
    }

    [[nodiscard]] Handle attribute(const char* name, int64_t values = 1) const {
        Handle found(H5Aopen(file_, name, H5P_DEFAULT));
        if (!found.valid() ||
            H5Sget_simple_extent_npoints(check_.own(H5Aget_space(found.id())).id()) != values) {
            throw wrong(name);
        }
        return found;
    }

    [[nodiscard]] std::vector<int64_t> column(const std::string& name, const Box& extent) const {
        std::vector<int64_t> values(volume(extent));
        check_(H5Dread(dataset(name, extent, H5T_INTEGER).id(), H5T_NATIVE_INT64, H5S_ALL, H5S_ALL,
                       H5P_DEFAULT, values.data()));
        return values;
    }

    hid_t file_;
    Checker check_;
};

/// What format 2 adds.
void read_goal(const Parser& parser, ResultHeader& header) {
    Question& question = header.question;
    Goal& goal = header.goal;
    goal.aim = static_cast<Aim>(parser.choice("content", aim_names));
    if (goal.aim == Aim::counts) {
        goal.radii = parser.lengths("radii");
        if (goal.radii.empty() || !std::ranges::is_sorted(goal.radii)) throw parser.wrong("radii");
        question.radius = goal.radii.back();
    } else if (goal.aim != Aim::nearest || parser.has_attribute("radius")) {
        question.radius = parser.real("radius");
    }
    if (goal.aim == Aim::components) goal.min_size = parser.number("min_size");
    if (goal.aim == Aim::pairs) header.entries = parser.length("neighbors");
    goal.kth_only = parser.flag("kth_only");
    goal.skip_invalid = parser.flag("skip_invalid");
    if (parser.has_attribute("skipped_rows"))
        header.skipped = {parser.number("skipped_rows"), parser.number("skipped_queries")};
    if (!parser.has_attribute("group")) return;
    question.grouping = static_cast<Grouping>(parser.choice("group", grouping_names));
    header.groups = {parser.paths("train_groups"), parser.paths("query_groups"),
                     parser.text("groups_digest")};
}

}  // namespace

bool is_result(const std::string& path) {
    if (!is_file(path) || !hdf5::has_signature(InputFile(path))) return false;
    const hdf5::Lock lock;
    const Handle file = hdf5::open_file(path);
    const Parser parser(file.id(), path);
    return parser.has_attribute("knn_mpi_version") && parser.has_attribute("format_version");
}

struct ResultReader::Datasets {
    Handle file;
    /// One for each of the header's arrays.
    std::vector<Handle> arrays;
};

ResultReader::ResultReader(const std::string& path) : path_(path), datasets_(std::make_unique<Datasets>()) {
    if (!hdf5::has_signature(InputFile(path))) throw no_result(path, "it is not an HDF5 file");
    const hdf5::Lock lock;
    datasets_->file = hdf5::open_file(path);
    const Parser parser(datasets_->file.id(), path);
    const int64_t version = parser.number("format_version");
    if (version < 1 || version > result_format_version) {
        throw InputError(
            fmt::format("{} has format_version {}, and this knn_mpi reads up to {}. Use a newer one.", path,
                        version, result_format_version));
    }
    header_.question = {.metric = parse_metric(parser.text("metric")),
                        .exclude_self = parser.number("self_excluded") != 0,
                        .box = parser.lengths("box")};
    if (version > 1) read_goal(parser, header_);
    if (header_.goal.aim == Aim::nearest) header_.question.k = parser.number("k");
    if (header_.question.k < 1) throw parser.wrong("k");
    try {
        if (header_.question.is_periodic())
            check_geometry(header_.question, std::ssize(header_.question.box));
    } catch (const InputError&) {
        throw parser.wrong("box");
    }
    header_.knn_mpi_version = parser.text("knn_mpi_version");
    header_.read_options = parser.read_options();
    if (parser.has_attribute("query_columns")) {
        const std::string text = parser.text("query_columns");
        header_.query_columns = text.empty() ? ColumnChoice() : parse_columns(text);
    }
    if (parser.has_attribute("fingerprint")) header_.fingerprint = parser.text("fingerprint");
    if (parser.has_attribute("train_digest"))
        header_.digests = {parser.text("train_digest"), parser.text("query_digest"),
                           parser.text("input_stamps")};
    header_.other_inputs = parser.paths("other_inputs");
    header_.train = parser.table("train");
    if (H5Lexists(datasets_->file.id(), "query", H5P_DEFAULT) > 0) header_.query = parser.table("query");
    header_.train_rows = parser.range("train_rows", header_.train);
    header_.query_rows = parser.range("query_rows", header_.query ? *header_.query : header_.train);

    for (const ResultArray& array : header_.arrays()) {
        Box extent;
        for (const int64_t size : array.shape) extent.push_back({0, size});
        datasets_->arrays.push_back(
            parser.dataset(array.name, extent, array.is_real ? H5T_FLOAT : H5T_INTEGER));
    }
}

ResultReader::~ResultReader() = default;

template <typename Value>
std::vector<Value> ResultReader::read_rows(size_t array, RowRange rows) const {
    if (rows.empty()) return {};
    const ResultArray stored = header_.arrays().at(array);
    if (rows.begin < 0 || rows.end > stored.shape[0]) {
        throw Error(fmt::format("Rows {} to {} were asked of {}:{}, which has {}.", rows.begin, rows.end,
                                path_, stored.name, stored.shape[0]));
    }
    Box box{rows};
    if (stored.shape.size() > 1) box.push_back({0, stored.row_values()});
    std::vector<Value> values(volume(box));
    const hdf5::Lock lock;
    const Checker check(path_);
    const hid_t dataset = datasets_->arrays[array].id();
    const hdf5::BoxSelection selection(dataset, box, check);
    check(H5Dread(dataset, std::is_same_v<Value, double> ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64,
                  selection.in_memory.id(), selection.in_file.id(), H5P_DEFAULT, values.data()));
    return values;
}

std::vector<int64_t> ResultReader::read_numbers(RowRange queries) const {
    return read_rows<int64_t>(0, queries);
}

std::vector<int64_t> ResultReader::offsets(RowRange queries) const {
    if (!header_.entries) {
        std::vector<int64_t> even(queries.size() + 1);
        for (int64_t i = 0; i <= queries.size(); ++i) even[i] = (queries.begin + i) * header_.list_length();
        return even;
    }
    std::vector<int64_t> stored = read_numbers({queries.begin, queries.end + 1});
    const bool begins_well = queries.begin == 0 ? stored.front() == 0 : stored.front() >= 0;
    const bool ends_well = queries.end == header_.queries() ? stored.back() == header_.entries
                                                            : stored.back() <= header_.entries;
    if (begins_well && ends_well && std::ranges::is_sorted(stored)) return stored;
    throw InputError(fmt::format(
        "{} is damaged: its /offsets do not divide its lists. Copy the file again, or repeat the search.",
        path_));
}

StoredEntries ResultReader::read_entries(RowRange entries) const {
    if (entries.empty()) return {};
    const int64_t row_values = header_.entries ? 1 : header_.list_length();
    const RowRange rows{entries.begin / row_values, divide_up(entries.end, row_values)};
    const size_t last = datasets_->arrays.size() - 1;
    StoredEntries found{read_rows<int64_t>(last - 1, rows), read_rows<double>(last, rows)};
    const auto trim = [&](auto& values) {
        values.erase(values.begin(), values.begin() + entries.begin % row_values);
        values.resize(entries.size());
    };
    trim(found.neighbors);
    trim(found.distances);
    return found;
}

}  // namespace knn

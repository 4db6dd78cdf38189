#include "storage/result/result_reader.hpp"

#include <fmt/format.h>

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
    [[nodiscard]] std::vector<double> box() const {
        const bool is_attribute = has_attribute("box");
        const Handle found =
            is_attribute ? Handle(H5Aopen(file_, "box", H5P_DEFAULT)) : hdf5::open_dataset(file_, "box");
        if (!is_attribute && !found.valid()) return {};
        const Handle space = check_.own(is_attribute ? H5Aget_space(found.id()) : H5Dget_space(found.id()));
        const int64_t count = H5Sget_simple_extent_npoints(space.id());
        if (count < 1 || count > max_columns) throw wrong("box");
        std::vector<double> lengths(count);
        const herr_t status = is_attribute ? H5Aread(found.id(), H5T_NATIVE_DOUBLE, lengths.data())
                                           : H5Dread(found.id(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL,
                                                     H5P_DEFAULT, lengths.data());
        if (status < 0) throw wrong("box");
        return lengths;
    }

    [[nodiscard]] ReadOptions read_options() const {
        ReadOptions options{.allow_unwritten = flag("allow_unwritten"), .transposed = flag("transposed")};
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

}  // namespace

struct ResultReader::Datasets {
    Handle file;
    Handle neighbors;
    Handle distances;
};

ResultReader::ResultReader(const std::string& path) : path_(path), datasets_(std::make_unique<Datasets>()) {
    if (!hdf5::has_signature(InputFile(path))) throw no_result(path, "it is not an HDF5 file");
    const hdf5::Lock lock;
    datasets_->file = hdf5::open_file(path);
    const Parser parser(datasets_->file.id(), path);
    if (const int64_t version = parser.number("format_version"); version != result_format_version) {
        throw InputError(
            fmt::format("{} has format_version {}, and this knn_mpi reads only {}. Use a newer one.", path,
                        version, result_format_version));
    }
    header_.question = {parse_metric(parser.text("metric")), parser.number("k"),
                        parser.number("self_excluded") != 0, parser.box()};
    if (header_.question.k < 1) throw parser.wrong("k");
    try {
        check_geometry(header_.question, std::ssize(header_.question.box));
    } catch (const InputError&) {
        throw parser.wrong("box");
    }
    header_.knn_mpi_version = parser.text("knn_mpi_version");
    header_.read_options = parser.read_options();
    if (parser.has_attribute("fingerprint")) header_.fingerprint = parser.text("fingerprint");
    if (parser.has_attribute("train_digest"))
        header_.digests = {parser.text("train_digest"), parser.text("query_digest"),
                           parser.text("input_stamps")};
    if (H5Lexists(datasets_->file.id(), "other_inputs", H5P_DEFAULT) > 0)
        header_.other_inputs = parser.texts("other_inputs");
    header_.train = parser.table("train");
    if (H5Lexists(datasets_->file.id(), "query", H5P_DEFAULT) > 0) header_.query = parser.table("query");
    header_.train_rows = parser.range("train_rows", header_.train);
    header_.query_rows = parser.range("query_rows", header_.query ? *header_.query : header_.train);

    const Box extent{{0, header_.queries()}, {0, header_.question.k}};
    datasets_->neighbors = parser.dataset("neighbors", extent, H5T_INTEGER);
    datasets_->distances = parser.dataset("distances", extent, H5T_FLOAT);
}

ResultReader::~ResultReader() = default;

StoredLists ResultReader::read(RowRange queries) const {
    if (queries.empty()) return {};
    if (queries.begin < 0 || queries.end > header_.queries()) {
        throw Error(fmt::format("Queries {} to {} were asked of {}, which has {}.", queries.begin,
                                queries.end, path_, header_.queries()));
    }
    const int64_t k = header_.question.k;
    StoredLists lists{std::vector<int64_t>(queries.size() * k), std::vector<double>(queries.size() * k)};
    const hdf5::Lock lock;
    const Checker check(path_);
    const auto fetch = [&](const Handle& dataset, hid_t type, void* out) {
        const hdf5::RowSelection selection(dataset.id(), queries, k, check);
        check(
            H5Dread(dataset.id(), type, selection.in_memory.id(), selection.in_file.id(), H5P_DEFAULT, out));
    };
    fetch(datasets_->neighbors, H5T_NATIVE_INT64, lists.neighbors.data());
    fetch(datasets_->distances, H5T_NATIVE_DOUBLE, lists.distances.data());
    return lists;
}

StoredLists ResultReader::read(std::span<const int64_t> queries) const {
    StoredLists lists;
    for (const int64_t query : queries) {
        const StoredLists one = read(RowRange{query, query + 1});
        lists.neighbors.insert(lists.neighbors.end(), one.neighbors.begin(), one.neighbors.end());
        lists.distances.insert(lists.distances.end(), one.distances.begin(), one.distances.end());
    }
    return lists;
}

}  // namespace knn

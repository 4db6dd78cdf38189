#include "io/result_writer.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "core/distance.hpp"
#include "core/error.hpp"
#include "io/hdf5/library.hpp"
#include "io/output_path.hpp"
#include "io/parallel.hpp"
#include "io/partial_file.hpp"

namespace knn {
namespace {

using hdf5::Checker;
using hdf5::Handle;

constexpr int64_t entry_bytes = sizeof(int64_t) + sizeof(double);
constexpr int64_t piece_entries = mebibyte / sizeof(int64_t);
/// Each holds one piece. Writes to one file take turns in the kernel, so more would not help.
constexpr int64_t most_writing_threads = 4;

/// Lays out a result file. The library's lock must be held.
class Skeleton {
public:
    explicit Skeleton(const std::string& path)
        : check_(path, Checker::Access::write),
          file_(hdf5::create_file(path, check_)),
          text_(check_.own(H5Tcopy(H5T_C_S1))) {
        check_(H5Tset_size(text_.id(), H5T_VARIABLE));
        check_(H5Tset_cset(text_.id(), H5T_CSET_UTF8));
    }

    void add_number(const char* name, int64_t value) { add_attribute(name, H5T_NATIVE_INT64, &value); }

    void add_text(const char* name, const std::string& value) {
        const char* text = value.c_str();
        add_attribute(name, text_.id(), static_cast<const void*>(&text));
    }

    void add_range(const char* name, RowRange range) {
        const std::array ends{range.begin, range.end};
        add_attribute(name, H5T_NATIVE_INT64, ends.data(), hdf5::make_space({2}, check_));
    }

    void add_table(const char* name, const ShardTable& table) {
        const Handle creation = timeless(H5P_GROUP_CREATE);
        const Handle group =
            check_.own(H5Gcreate2(file_.id(), name, H5P_DEFAULT, creation.id(), H5P_DEFAULT));
        std::vector<const char*> files;
        files.reserve(table.files.size());
        for (const std::string& file : table.files) files.push_back(file.c_str());
        add_column(group.id(), "files", text_.id(), files);
        add_column(group.id(), "first_row", H5T_NATIVE_INT64, table.first_row);
        add_column(group.id(), "rows", H5T_NATIVE_INT64, table.rows);
    }

    /// Allocates the dataset without writing to it, and returns its offset in the file.
    int64_t add_lists(const char* name, hid_t type, int64_t queries, int64_t k) {
        const Handle creation = timeless(H5P_DATASET_CREATE);
        check_(H5Pset_layout(creation.id(), H5D_CONTIGUOUS));
        check_(H5Pset_alloc_time(creation.id(), H5D_ALLOC_TIME_EARLY));
        check_(H5Pset_fill_time(creation.id(), H5D_FILL_TIME_NEVER));
        const Handle space = hdf5::make_space({queries, k}, check_);
        const Handle dataset = check_.own(
            H5Dcreate2(file_.id(), name, type, space.id(), H5P_DEFAULT, creation.id(), H5P_DEFAULT));
        return queries == 0 ? 0 : check_(static_cast<int64_t>(H5Dget_offset(dataset.id())));
    }

    void close() { check_(H5Fclose(file_.release())); }

private:
    [[nodiscard]] Handle timeless(hid_t list_class) const {
        Handle creation = check_.own(H5Pcreate(list_class));
        check_(H5Pset_obj_track_times(creation.id(), false));
        return creation;
    }

    void add_attribute(const char* name, hid_t type, const void* value) {
        add_attribute(name, type, value, check_.own(H5Screate(H5S_SCALAR)));
    }

    void add_attribute(const char* name, hid_t type, const void* value, const Handle& space) {
        const Handle attribute =
            check_.own(H5Acreate2(file_.id(), name, type, space.id(), H5P_DEFAULT, H5P_DEFAULT));
        check_(H5Awrite(attribute.id(), type, value));
    }

    template <typename T>
    void add_column(hid_t group, const char* name, hid_t type, const std::vector<T>& values) {
        const Handle creation = timeless(H5P_DATASET_CREATE);
        const Handle space = hdf5::make_space({std::ssize(values)}, check_);
        Handle dataset =
            check_.own(H5Dcreate2(group, name, type, space.id(), H5P_DEFAULT, creation.id(), H5P_DEFAULT));
        check_(H5Dwrite(dataset.id(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
        check_(H5Dclose(dataset.release()));
    }

    Checker check_;
    Handle file_;
    Handle text_;
};

/// The attributes that only some results have.
void add_options(Skeleton& skeleton, const ResultHeader& header) {
    const ReadOptions& options = header.read_options;
    if (options.allow_unwritten) skeleton.add_number("allow_unwritten", 1);
    if (!options.columns.all()) skeleton.add_text("columns", options.columns.text());
    if (options.header) skeleton.add_number("header", *options.header ? 1 : 0);
    if (options.transposed) skeleton.add_number("transposed", 1);
    if (header.train_rows) skeleton.add_range("train_rows", *header.train_rows);
    if (header.query_rows) skeleton.add_range("query_rows", *header.query_rows);
    if (!header.fingerprint.empty()) skeleton.add_text("fingerprint", header.fingerprint);
}

int64_t table_bytes(const ShardTable& table) {
    // Three entries a shard, and its name in a heap that grows by doubling.
    int64_t bytes = 0;
    for (const std::string& file : table.files) bytes += 32 + 2 * (24 + std::ssize(file));
    return bytes;
}

}  // namespace

int64_t result_file_bytes(const ResultHeader& header) {
    constexpr int64_t most = std::numeric_limits<int64_t>::max() / 2;
    if (header.queries() > most / entry_bytes / std::max<int64_t>(header.question.k, 1)) return most;
    return header.queries() * header.question.k * entry_bytes + 20 * kibibyte + table_bytes(header.train) +
           (header.query ? table_bytes(*header.query) : 0) +
           2 * std::ssize(header.read_options.columns.text());
}

ResultWriter::ResultWriter(const std::string& out, const ResultHeader& header, bool overwrite,
                           std::span<const std::string> inputs)
    : question_(header.question), queries_(header.queries()) {
    check_output_path(out, overwrite, inputs);
    file_ = std::make_unique<PartialFile>(out, overwrite);
    check_free_space(out, result_file_bytes(header));
    {
        const hdf5::Lock lock;
        Skeleton skeleton(file_->path());
        skeleton.add_number("format_version", result_format_version);
        skeleton.add_text("metric", std::string(metric_name(question_.metric)));
        skeleton.add_number("k", question_.k);
        skeleton.add_number("self_excluded", question_.exclude_self ? 1 : 0);
        skeleton.add_text("knn_mpi_version", header.knn_mpi_version);
        add_options(skeleton, header);
        skeleton.add_table("train", header.train);
        if (header.query) skeleton.add_table("query", *header.query);
        neighbors_offset_ = skeleton.add_lists("neighbors", H5T_NATIVE_INT64, queries_, question_.k);
        distances_offset_ = skeleton.add_lists("distances", H5T_NATIVE_DOUBLE, queries_, question_.k);
        skeleton.close();
    }
    file_->reserve();
}

ResultWriter::~ResultWriter() = default;

std::vector<std::string> ResultWriter::warnings() const {
    if (file_->locked()) return {};
    return {fmt::format("The file system of {} has no locks, so a second search on it would go unnoticed.",
                        file_->path())};
}

void ResultWriter::write(RowRange queries, std::span<const Neighbor> lists, int threads) {
    const int64_t entries = std::ssize(lists);
    if (queries.begin < 0 || queries.end > queries_ || entries != queries.size() * question_.k) {
        throw Error(fmt::format("{} entries for queries {} to {} do not fit {}.", entries, queries.begin,
                                queries.end, file_->path()));
    }
    const int64_t parts =
        std::min({int64_t{std::max(threads, 1)}, most_writing_threads, divide_up(entries, piece_entries)});
    parallel_for(parts, threads, [&](int64_t index) {
        const RowRange part = even_part({0, entries}, parts, index);
        const auto write_column = [&](int64_t offset, auto value_of) {
            std::vector<decltype(value_of(Neighbor{}))> piece(std::min(piece_entries, part.size()));
            constexpr int64_t value_bytes = sizeof piece[0];
            for (int64_t begin = part.begin; begin < part.end; begin += piece_entries) {
                const int64_t count = std::min(piece_entries, part.end - begin);
                std::ranges::transform(lists.subspan(begin, count), piece.begin(), value_of);
                file_->write(offset + (queries.begin * question_.k + begin) * value_bytes, piece.data(),
                             count * value_bytes);
            }
        };
        write_column(neighbors_offset_, [](const Neighbor& entry) { return entry.row; });
        write_column(distances_offset_,
                     [&](const Neighbor& entry) { return distance_of_key(question_.metric, entry.key); });
    });
    if (entries >= piece_entries) file_->start_flush();
    queries_written_ += queries.size();
}

void ResultWriter::commit() {
    if (queries_written_ != queries_) {
        throw Error(fmt::format("{} holds {} of {} lists, and is no result.", file_->path(), queries_written_,
                                queries_));
    }
    file_->commit();
}

}  // namespace knn

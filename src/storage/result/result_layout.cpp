#include "storage/result/result_layout.hpp"

#include <array>

#include "storage/hdf5/library.hpp"
#include "storage/result/result_reader.hpp"

namespace knn {
namespace {

using hdf5::Checker;
using hdf5::Handle;

/// Lays out a result file. The library's lock must be held.
class Skeleton {
public:
    using Opener = Handle (*)(const std::string& path, const Checker& check);

    Skeleton(const std::string& path, Opener open)
        : check_(path, Checker::Access::write),
          file_(open(path, check_)),
          text_(check_.own(H5Tcopy(H5T_C_S1))) {
        check_(H5Tset_size(text_.id(), H5T_VARIABLE));
        check_(H5Tset_cset(text_.id(), H5T_CSET_UTF8));
    }

    void add_number(const char* name, int64_t value) { add_attribute(name, H5T_NATIVE_INT64, &value); }

    void add_real(const char* name, double value) { add_attribute(name, H5T_NATIVE_DOUBLE, &value); }

    void add_text(const char* name, const std::string& value) {
        const char* text = value.c_str();
        add_attribute(name, text_.id(), static_cast<const void*>(&text));
    }

    void add_range(const char* name, RowRange range) {
        const std::array ends{range.begin, range.end};
        add_attribute(name, H5T_NATIVE_INT64, ends.data(), hdf5::make_space({2}, check_));
    }

    /// An attribute ends at 64 KiB in the earliest file format, so more lengths become a dataset.
    void add_lengths(const char* name, const std::vector<double>& lengths) {
        constexpr size_t most_in_attribute = 8000;
        if (lengths.size() > most_in_attribute)
            return add_column(file_.id(), name, H5T_NATIVE_DOUBLE, lengths);
        add_attribute(name, H5T_NATIVE_DOUBLE, lengths.data(),
                      hdf5::make_space({std::ssize(lengths)}, check_));
    }

    void add_table(const char* name, const ShardTable& table) {
        const Handle creation = timeless(H5P_GROUP_CREATE);
        const Handle group =
            check_.own(H5Gcreate2(file_.id(), name, H5P_DEFAULT, creation.id(), H5P_DEFAULT));
        add_texts(group.id(), "files", table.files);
        add_column(group.id(), "first_row", H5T_NATIVE_INT64, table.first_row);
        add_column(group.id(), "rows", H5T_NATIVE_INT64, table.rows);
    }

    void add_paths(const char* name, const std::vector<std::string>& paths) {
        if (!paths.empty()) add_texts(file_.id(), name, paths);
    }

    void remove(const char* name) {
        if (check_(H5Lexists(file_.id(), name, H5P_DEFAULT)) > 0)
            check_(H5Ldelete(file_.id(), name, H5P_DEFAULT));
    }

    /// Allocates the datasets without writing to them, and returns their offsets in the file.
    std::vector<int64_t> add_arrays(std::span<const ResultArray> arrays) {
        std::vector<int64_t> starts;
        for (const ResultArray& array : arrays) {
            const Handle creation = timeless(H5P_DATASET_CREATE);
            check_(H5Pset_layout(creation.id(), H5D_CONTIGUOUS));
            check_(H5Pset_alloc_time(creation.id(), H5D_ALLOC_TIME_EARLY));
            check_(H5Pset_fill_time(creation.id(), H5D_FILL_TIME_NEVER));
            const Handle space = hdf5::make_space(array.shape, check_);
            const hid_t type = array.is_real ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64;
            const Handle dataset = check_.own(H5Dcreate2(file_.id(), array.name, type, space.id(),
                                                         H5P_DEFAULT, creation.id(), H5P_DEFAULT));
            starts.push_back(array.values() == 0 ? 0
                                                 : check_(static_cast<int64_t>(H5Dget_offset(dataset.id()))));
        }
        return starts;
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

    void add_texts(hid_t group, const char* name, const std::vector<std::string>& texts) {
        std::vector<const char*> pointers;
        pointers.reserve(texts.size());
        for (const std::string& text : texts) pointers.push_back(text.c_str());
        add_column(group, name, text_.id(), pointers);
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
    if (header.question.is_periodic()) skeleton.add_lengths("box", header.question.box);
    if (options.allow_unwritten) skeleton.add_number("allow_unwritten", 1);
    if (!options.columns.all()) skeleton.add_text("columns", options.columns.text());
    if (options.header) skeleton.add_number("header", *options.header ? 1 : 0);
    if (options.transposed) skeleton.add_number("transposed", 1);
    if (header.train_rows) skeleton.add_range("train_rows", *header.train_rows);
    if (header.query_rows) skeleton.add_range("query_rows", *header.query_rows);
    if (!header.fingerprint.empty()) skeleton.add_text("fingerprint", header.fingerprint);
}

/// The attributes that format 2 adds.
void add_goal(Skeleton& skeleton, const ResultHeader& header) {
    const Question& question = header.question;
    const Goal& goal = header.goal;
    skeleton.add_text("content", std::string(aim_names.at(static_cast<size_t>(goal.aim))));
    if (goal.aim == Aim::counts) skeleton.add_lengths("radii", goal.radii);
    if (goal.aim != Aim::counts && question.radius) skeleton.add_real("radius", *question.radius);
    if (goal.aim == Aim::components) skeleton.add_number("min_size", goal.min_size);
    if (header.query_columns) skeleton.add_text("query_columns", header.query_columns->text());
    if (goal.kth_only) skeleton.add_number("kth_only", 1);
    if (goal.skip_invalid) skeleton.add_number("skip_invalid", 1);
    if (question.grouping == Grouping::any) return;
    skeleton.add_text("group", std::string(grouping_names.at(static_cast<size_t>(question.grouping))));
    skeleton.add_text("groups_digest", header.groups.digest);
}

void add_inputs(Skeleton& skeleton, const ResultHeader& header) {
    skeleton.add_table("train", header.train);
    if (header.query) skeleton.add_table("query", *header.query);
    skeleton.add_paths("other_inputs", header.other_inputs);
    skeleton.add_paths("train_groups", header.groups.train);
    skeleton.add_paths("query_groups", header.groups.query);
}

}  // namespace

std::vector<int64_t> lay_out_result(const std::string& path, const ResultHeader& header) {
    const Question& question = header.question;
    const hdf5::Lock lock;
    Skeleton skeleton(path, hdf5::create_file);
    skeleton.add_number("format_version", header.format_version());
    skeleton.add_text("metric", std::string(metric_name(question.metric)));
    if (header.goal.aim == Aim::nearest) skeleton.add_number("k", question.k);
    skeleton.add_number("self_excluded", question.exclude_self ? 1 : 0);
    skeleton.add_text("knn_mpi_version", header.knn_mpi_version);
    add_options(skeleton, header);
    if (header.format_version() > 1) add_goal(skeleton, header);
    add_inputs(skeleton, header);
    std::vector<int64_t> starts = skeleton.add_arrays(header.arrays());
    skeleton.close();
    return starts;
}

std::vector<int64_t> extend_result(const std::string& path, const ResultHeader& header, size_t held) {
    const std::vector<ResultArray> arrays = header.arrays();
    const hdf5::Lock lock;
    Skeleton skeleton(path, hdf5::reopen_file);
    std::vector<int64_t> starts = skeleton.add_arrays(std::span(arrays).subspan(held));
    skeleton.close();
    return starts;
}

void finish_header(const std::string& path, const ResultHeader& header) {
    const ResultHeader stored = ResultReader(path).header();
    const hdf5::Lock lock;
    Skeleton skeleton(path, hdf5::reopen_file);
    if (stored.train != header.train || stored.query != header.query ||
        stored.other_inputs != header.other_inputs || stored.groups != header.groups) {
        for (const char* name : {"train", "query", "other_inputs", "train_groups", "query_groups"})
            skeleton.remove(name);
        add_inputs(skeleton, header);
    }
    if (header.goal.skip_invalid) {
        skeleton.add_number("skipped_rows", header.skipped.rows);
        skeleton.add_number("skipped_queries", header.skipped.queries);
    }
    if (!header.digests.train.empty()) {
        skeleton.add_text("train_digest", header.digests.train);
        skeleton.add_text("query_digest", header.digests.query);
        skeleton.add_text("input_stamps", header.digests.stamps);
    }
    skeleton.close();
}

}  // namespace knn

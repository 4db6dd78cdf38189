// The part of format.hpp that finds what a file offers.

#include <algorithm>
#include <map>

#include "io/hdf5/array.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/format.hpp"
#include "io/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

using enum Candidate::Kind;

class Survey {
public:
    explicit Survey(const std::string& path) : check_(path), file_(open_file(path)) {}

    std::vector<Candidate> run() {
        std::vector<std::string> paths;
        check_(H5Lvisit(file_.id(), H5_INDEX_NAME, H5_ITER_NATIVE, collect_link_name, &paths));
        // A group comes just before its content.
        std::string closed = "/";
        for (const std::string& path : paths) {
            if (path.starts_with(closed)) continue;
            const Handle object(H5Oopen(file_.id(), path.c_str(), H5P_DEFAULT));
            if (!object.valid()) continue;
            if (H5Iget_type(object.id()) == H5I_DATASET) add_dataset(object.id(), path);
            if (H5Iget_type(object.id()) == H5I_GROUP && add_whole_group(object.id(), path))
                closed = path + '/';
        }
        for (auto& entry : groups_) found_.push_back(std::move(entry.second));
        return std::move(found_);
    }

private:
    [[nodiscard]] Outline outline_at(const std::string& path) const {
        const Handle dataset = open_dataset(file_.id(), path);
        return dataset.valid() ? outline_of(dataset.id(), check_) : Outline{};
    }

    /// False if the group's content is to be offered piece by piece.
    bool add_whole_group(hid_t group, const std::string& path) {
        if (path.starts_with('#')) return true;  // MATLAB's own
        if (is_sparse(group, check_)) {
            found_.push_back({.dataset = path, .kind = sparse});
            return true;
        }
        if (const std::string type = text_attribute(group, "encoding-type", check_);
            type == "categorical" || type.starts_with("nullable")) {
            found_.push_back({path, outline_at(path + (type == "categorical" ? "/codes" : "/values")).rows, 1,
                              type, column});
            return true;
        }
        if (!is_frame(group, check_)) return false;
        TableColumns columns;
        try {
            columns = frame_columns(group, path, check_);
        } catch (const InputError&) {
            return false;  // Its blocks can still be searched.
        }
        const auto numeric =
            std::ranges::find_if(columns, [](const TableColumn& one) { return one.heading.numeric; });
        if (numeric == columns.end()) return true;
        const bool is_one_block = std::ranges::all_of(columns, [&](const TableColumn& one) {
            return one.dataset == numeric->dataset && one.field.empty();
        });
        found_.push_back({path, outline_at(numeric->dataset).rows, std::ssize(columns), "pandas",
                          is_one_block ? matrix : table, names_of(headings_of(columns))});
        return is_one_block || !numeric->field.empty();
    }

    void add_dataset(hid_t dataset, const std::string& path) {
        const Outline outline = outline_of(dataset, check_);
        if (outline.has_records) return add_records(dataset, path, outline.rows);
        if (outline.rank != 1 && outline.rank != 2) return;
        if (outline.has_text) found_.push_back({path, outline.rows, outline.columns, "text", column});
        if (!outline.number ||
            text_attribute(dataset, "NAME", check_).starts_with("This is a netCDF dimension"))
            return;
        found_.push_back(
            {path, outline.rows, outline.columns, outline.number->name, outline.rank == 2 ? matrix : column});

        const std::string parent = parent_path(path);
        if (is_frame(check_.own(H5Oopen(file_.id(), parent.c_str(), H5P_DEFAULT)).id(), check_)) return;
        Candidate& group =
            groups_.try_emplace(parent, Candidate{parent, 0, 0, "group", Candidate::Kind::group})
                .first->second;
        group.names.push_back(leaf_name(path));
        // Its shape is that of its longest 1-D datasets.
        if (outline.rank == 2 || outline.rows < group.rows) return;
        group.columns = outline.rows == group.rows ? group.columns + 1 : 1;
        group.rows = outline.rows;
    }

    void add_records(hid_t dataset, const std::string& path, int64_t rows) {
        Candidate records{path, rows, 0, "compound", table};
        for (const Member& member : members_of(dataset, check_)) {
            records.names.push_back(member.name);
            records.columns += member.count;
            if (!member.number && !member.is_text) continue;
            found_.push_back({child_path(path, member.name), rows, member.count,
                              member.number ? member.number->name : "text",
                              member.number && member.is_array ? matrix : column});
        }
        found_.push_back(std::move(records));
    }

    Checker check_;
    Handle file_;
    std::vector<Candidate> found_;
    std::map<std::string, Candidate> groups_;
};

}  // namespace

std::vector<Candidate> find_candidates(const std::string& path) {
    const Lock lock;
    return Survey(path).run();
}

bool is_our_output(const std::string& path) {
    const Lock lock;
    try {
        const Handle file = open_file(path);
        return has_attribute(file.id(), "knn_mpi_version") ||
               (has_attribute(file.id(), "weights") && open_dataset(file.id(), "predictions").valid());
    } catch (const InputError&) {
        return false;  // Probing it will say what is wrong.
    }
}

}  // namespace knn::hdf5

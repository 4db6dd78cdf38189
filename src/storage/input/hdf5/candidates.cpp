// The part of format.hpp that finds what a file offers.

#include <algorithm>
#include <map>

#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/format.hpp"
#include "storage/input/hdf5/netcdf.hpp"
#include "storage/input/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

using enum Candidate::Kind;

class Survey {
public:
    explicit Survey(const std::string& path) : check_(path), file_(open_file(path)) {}

    std::vector<Candidate> run() {
        visit(file_.id(), "");
        for (auto& entry : groups_) found_.push_back(std::move(entry.second));
        return std::move(found_);
    }

private:
    /// `prefix` is empty for the root group, and else the path of a link to another file's group, with a
    /// slash.
    void visit(hid_t top, const std::string& prefix) {
        std::vector<std::string> names;
        check_(H5Lvisit(top, H5_INDEX_NAME, H5_ITER_NATIVE, collect_link_name, &names));
        // A group comes just before its content.
        std::string closed = "/";
        for (const std::string& name : names) {
            const std::string path = prefix + name;
            if (path.starts_with(closed)) continue;
            const Handle object(H5Oopen(top, name.c_str(), H5P_DEFAULT));
            if (!object.valid()) {
                found_.push_back({.dataset = path, .stored_type = why_unopened(top, name), .kind = unopened});
            } else if (H5Iget_type(object.id()) == H5I_DATASET) {
                add_dataset(object.id(), path);
            } else if (H5Iget_type(object.id()) != H5I_GROUP) {
                continue;
            } else if (add_whole_group(object.id(), path)) {
                closed = path + '/';
            } else if (H5L_info_t link{}; prefix.empty() &&
                                          H5Lget_info(top, name.c_str(), &link, H5P_DEFAULT) >= 0 &&
                                          link.type == H5L_TYPE_EXTERNAL) {
                // The library follows no link. Following one step cannot go round in circles.
                visit(object.id(), path + '/');
            }
        }
    }

    [[nodiscard]] Outline outline_at(const std::string& path) const {
        const Handle dataset = open_dataset(file_.id(), path);
        return dataset.valid() ? outline_of(dataset.id(), check_) : Outline{};
    }

    /// False if the group's content is to be offered piece by piece.
    bool add_whole_group(hid_t group, const std::string& path) {
        if (path.starts_with('#')) return true;  // MATLAB's own
        if (is_sparse(group, check_)) {
            std::vector<int64_t> shape = sparse_shape(group, check_);
            shape.resize(2);
            found_.push_back({path, shape[0], shape[1], "sparse", sparse});
            return true;
        }
        if (const std::string type = text_attribute(group, "encoding-type", check_);
            type == "categorical" || type.starts_with("nullable")) {
            found_.push_back({path, outline_at(path + (type == "categorical" ? "/codes" : "/values")).rows, 1,
                              type, column});
            return true;
        }
        // Of AnnData's frames, obs and var describe the points. They are offered as any group is.
        if (is_anndata_frame(group, check_) && parent_path(path) == "obsm") {
            const TableColumns columns = anndata_frame_columns(group, path, check_);
            found_.push_back({path, columns.empty() ? 0 : outline_at(columns.front().dataset).rows,
                              std::ssize(columns), "data frame", table, names_of(headings_of(columns))});
            return true;
        }
        if (!is_frame(group, check_) && !is_series(group, check_)) return false;
        TableColumns columns;
        try {
            columns = frame_columns(group, path, check_);
        } catch (const InputError&) {
            found_.push_back(
                {.dataset = path,
                 .stored_type = "it is a pandas frame whose column names are not plain strings or numbers",
                 .kind = unopened});
            return false;  // Its blocks can still be named.
        }
        const auto numeric =
            std::ranges::find_if(columns, [](const TableColumn& one) { return one.heading.numeric; });
        if (columns.size() == 1 && (numeric == columns.end() || is_series(group, check_))) {
            const Outline index = outline_at(child_path(path, is_series(group, check_) ? "index" : "axis1"));
            found_.push_back(
                {path, std::max(index.rows, outline_at(columns.front().dataset).rows), 1, "pandas", column});
            return true;
        }
        if (numeric == columns.end()) return true;
        const bool is_one_block = std::ranges::all_of(columns, [&](const TableColumn& one) {
            return one.dataset == numeric->dataset && one.field.empty();
        });
        found_.push_back({path, outline_at(numeric->dataset).rows, std::ssize(columns), "pandas",
                          is_one_block ? matrix : table, names_of(headings_of(columns))});
        return is_one_block || !numeric->field.empty();
    }

    void add_dataset(hid_t dataset, const std::string& stored_path) {
        if (is_bare_dimension(dataset, check_)) return;
        const std::string path = child_path(parent_path(stored_path), variable_name(leaf_name(stored_path)));
        const Outline outline = outline_of(dataset, check_);
        if (outline.has_records) return add_records(dataset, path, outline.rows);
        if (outline.rank > 2 && outline.number) found_.push_back({.dataset = path, .kind = other});
        if (outline.rank != 1 && outline.rank != 2) return;
        if (outline.has_text) found_.push_back({path, outline.rows, outline.columns, "text", column});
        if (!outline.number) return;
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
        const std::vector<Member> members = members_of(dataset, check_);
        for (const TableColumn& shown : record_columns(dataset, path, check_)) {
            const Member& member = *std::ranges::find(members, shown.field, &Member::name);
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

Maker maker_of(const std::string& path) {
    const Lock lock;
    try {
        const Handle file = open_file(path);
        const auto has = [&](const char* name) { return H5Lexists(file.id(), name, H5P_DEFAULT) > 0; };
        if (has_attribute(file.id(), "knn_mpi_version"))
            return has("train") && has("test") ? Maker::us_with_points : Maker::us;
        return has_attribute(file.id(), "weights") && has("predictions") ? Maker::us : Maker::other;
    } catch (const InputError&) {
        return Maker::other;  // Probing it will say what is wrong.
    }
}

}  // namespace knn::hdf5

// NumPy's .npz archives as a format of shards, SciPy's sparse matrices among them.

#include "storage/shard/format.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "storage/file/inflater.hpp"
#include "storage/input/npz/archive.hpp"
#include "storage/shard/assemble.hpp"
#include "storage/shard/sparse.hpp"

namespace knn::npz {
namespace {

/// The DATASET of a sparse matrix, which is the whole archive.
constexpr std::string_view whole_archive = "/";

class Archive {
public:
    explicit Archive(const std::string& path) : file_(path), members_(list_members(file_)) {}

    [[nodiscard]] Candidates candidates() const {
        if (is_sparse()) {
            const std::vector<int64_t> sizes = sparse_shape();
            return {{std::string(whole_archive), sizes[0], sizes[1], "sparse", Candidate::Kind::sparse}};
        }
        Candidates found;
        for (const auto& [name, member] : members_) {
            try {
                const npy::Header header = npy::read_header(file_, member.place, file_.path() + ':' + name);
                found.push_back(array_candidate(name, header.shape, header.fields));
            } catch (const npy::PickledArray&) {
                // Names and notes are often saved so, beside the points.
                found.push_back({.dataset = name, .kind = Candidate::Kind::other});
            }
        }
        return found;
    }

    [[nodiscard]] Shard shard(const ShardName& name, const ReadOptions& options, bool for_labels) const {
        if (is_sparse() && name.dataset == whole_archive) return sparse_shard(name, options);
        const size_t slash = members_.contains(name.dataset) ? std::string::npos : name.dataset.rfind('/');
        const auto found = members_.find(name.dataset.substr(0, slash));
        if (found == members_.end()) throw(for_labels ? no_such_labels : no_such_dataset)(name, candidates());
        const std::string columns = slash == std::string::npos ? "" : name.dataset.substr(slash + 1);
        Shard shard = npy::array_shard(name, file_, found->second.place, columns, options, for_labels);
        check_content(name, found->second);
        return shard;
    }

private:
    /// Deflate itself notices little damage, and a search may read only some of the rows.
    void check_content(const ShardName& name, const Member& member) const {
        if (member.place.raw.deflated.empty()) return;
        const Inflater::Totals totals =
            Inflater(member.place.raw.deflated, Inflater::Wrapping::none).measure(file_);
        if (totals.bytes == member.place.bytes && totals.crc == member.crc) return;
        throw InputError(
            fmt::format("{} is damaged: it fails its checksum. Copy or write it again.", name.text()));
    }

    [[nodiscard]] bool is_sparse() const {
        return members_.contains("format") && members_.contains("shape") && members_.contains("data");
    }

    [[nodiscard]] Shard part(const char* name) const { return shard({file_.path(), name}, {}, true); }

    [[nodiscard]] std::vector<int64_t> sparse_shape() const {
        const LabelShard shape = stored_labels(part("shape"));
        if (shape.rows == 2 && shape.columns == 1 && shape.kind == ValueKind::integer)
            return shape.read({0, 2}).integers;
        throw sparse_matrix({file_.path()});
    }

    /// "csr", or another of SciPy's three-letter names, stored as bytes or as text.
    [[nodiscard]] std::string sparse_kind() const {
        const npy::Place& place = members_.at("format").place;
        const npy::Header header = npy::read_header(file_, place, file_.path());
        const Scalar scalar = header.fields.front().scalar;
        if (!header.shape.empty() || !scalar.is_text() || scalar.bytes > 16) return "";
        StoredArray array = file_array({file_.path(), "format"}, file_, 1, 1, scalar, false);
        array.raw = place.raw;
        array.raw->offset += header.data_offset;
        return stored_labels(matrix_shard(std::move(array), {})).read({0, 1}).texts.front();
    }

    [[nodiscard]] Shard sparse_shard(const ShardName& name, const ReadOptions& options) const {
        const std::string kind = sparse_kind();
        if (kind != "csr" && kind != "csc") throw sparse_matrix({name.path});
        const auto column = [&](const char* member) {
            return shard({file_.path(), member}, {}, false).arrays.front();
        };
        SparseParts parts{column("data"), column("indices"), column("indptr"), sparse_shape(), kind == "csc"};
        return matrix_shard(sparse_array(name, std::move(parts), options.transposed), options.columns);
    }

    InputFile file_;
    std::map<std::string, Member> members_;
};

}  // namespace
}  // namespace knn::npz

namespace knn {

Format npz_format() {
    return {.name = ".npz",
            .extensions = {".npz"},
            .shared_starts = {"PK"},
            .may_be_preallocated = false,
            .probe =
                [](const ShardName& name, const ReadOptions& options) {
                    return npz::Archive(name.path).shard(name, options, false);
                },
            .open_labels =
                [](const ShardName& name, const LabelOptions&) {
                    return stored_labels(npz::Archive(name.path).shard(name, {}, true));
                },
            .candidates = [](const std::string& path) { return npz::Archive(path).candidates(); }};
}

}  // namespace knn

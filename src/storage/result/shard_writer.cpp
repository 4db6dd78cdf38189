#include "storage/result/shard_writer.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "core/error.hpp"
#include "storage/file/output_path.hpp"
#include "storage/file/partial_file.hpp"
#include "storage/hdf5/types.hpp"

namespace knn {

using hdf5::Checker;
using hdf5::Handle;

struct ShardWriter::State {
    explicit State(const NewShard& new_shard)
        : shard(new_shard),
          partial(shard.path, {.overwrite = shard.overwrite}),
          check(partial.path(), Checker::Access::write) {}

    NewShard shard;
    PartialFile partial;
    Checker check;
    Handle file;
    Handle type;
    Handle dataset;
    int64_t rows_written = 0;
};

ShardWriter::ShardWriter(const NewShard& shard) {
    if (shard.rows < 0 || shard.columns < 1 || shard.columns > max_columns ||
        shard.rows > std::numeric_limits<int64_t>::max() / 16 / shard.columns) {
        throw InputError(fmt::format("A shard cannot have {} rows of {} columns. Choose a smaller shape.",
                                     shard.rows, shard.columns));
    }
    const int64_t row_bytes = shard.columns * element_bytes(shard.type);
    check_output_path(shard.path, shard.overwrite, {});
    if (shard.gzip_level == 0) check_free_space(shard.path, shard.rows * row_bytes + 8 * kibibyte);
    state_ = std::make_unique<State>(shard);

    const hdf5::Lock lock;
    const Checker& check = state_->check;
    const Handle links = check.own(H5Pcreate(H5P_LINK_CREATE));
    check(H5Pset_create_intermediate_group(links.id(), 1));
    const Handle access = check.own(H5Pcreate(H5P_DATASET_ACCESS));
    const Handle creation = check.own(H5Pcreate(H5P_DATASET_CREATE));
    check(H5Pset_obj_track_times(creation.id(), false));
    if (shard.gzip_level > 0 && shard.rows > 0) {
        const int64_t chunk_rows = std::clamp<int64_t>(mebibyte / row_bytes, 1, shard.rows);
        const std::array chunk{static_cast<hsize_t>(chunk_rows), static_cast<hsize_t>(shard.columns)};
        check(H5Pset_chunk(creation.id(), 2, chunk.data()));
        check(H5Pset_shuffle(creation.id()));
        check(H5Pset_deflate(creation.id(), shard.gzip_level));
        // A storage chunk that a piece leaves unfinished waits here, and is compressed once.
        check(H5Pset_chunk_cache(access.id(), H5D_CHUNK_CACHE_NSLOTS_DEFAULT, 2 * chunk_rows * row_bytes, 1));
    }
    state_->file = hdf5::create_file(state_->partial.path(), check);
    state_->type = hdf5::memory_type(shard.type, check);
    const Handle space = hdf5::make_space({shard.rows, shard.columns}, check);
    state_->dataset = Handle(H5Dcreate2(state_->file.id(), shard.dataset.c_str(), state_->type.id(),
                                        space.id(), links.id(), creation.id(), access.id()));
    if (!state_->dataset.valid()) {
        throw InputError(fmt::format("Cannot create a dataset called '{}': {}. Choose another name.",
                                     shard.dataset, hdf5::last_reason()));
    }
}

ShardWriter::~ShardWriter() = default;

void ShardWriter::append(RowsView rows) {
    State& state = *state_;
    const RowRange range{state.rows_written, state.rows_written + rows.rows};
    if (range.empty()) return;
    if (rows.columns != state.shard.columns || rows.type != state.shard.type ||
        range.end > state.shard.rows) {
        throw Error(fmt::format("Rows {} to {} do not fit {}.", range.begin, range.end, state.shard.path));
    }
    const hdf5::Lock lock;
    const hdf5::RowSelection selection(state.dataset.id(), range, rows.columns, state.check);
    state.check(H5Dwrite(state.dataset.id(), state.type.id(), selection.in_memory.id(),
                         selection.in_file.id(), H5P_DEFAULT, rows.data));
    state.rows_written = range.end;
}

void ShardWriter::commit() {
    State& state = *state_;
    if (state.rows_written != state.shard.rows) {
        throw Error(fmt::format("{} holds {} of {} rows, and is no shard.", state.partial.path(),
                                state.rows_written, state.shard.rows));
    }
    {
        const hdf5::Lock lock;
        state.check(H5Dclose(state.dataset.release()));
        state.check(H5Fclose(state.file.release()));
    }
    state.partial.commit();
}

}  // namespace knn

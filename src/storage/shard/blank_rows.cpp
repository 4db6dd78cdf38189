#include "storage/shard/blank_rows.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "core/units.hpp"
#include "storage/shard/box.hpp"
#include "storage/shard/convert.hpp"

namespace knn {
namespace {

/// Whether each row of a range is blank.
using Blanks = std::vector<bool>;

/// Arrays that lie side by side, with their format's reader.
struct ArrayGroup {
    std::span<const StoredArray> all;
    OpenReader open_reader = nullptr;
};

/// How long a run of blank rows is.
struct RunLengths {
    int64_t least;  ///< a shorter one is taken for data
    int64_t most;   ///< one of this length is followed no further

    explicit RunLengths(std::span<const StoredArray> arrays) {
        int64_t values = 0;
        int64_t bytes = 0;
        for (const StoredArray& array : arrays) {
            const int64_t cells = std::min(array.across, max_columns);
            for (const Field& field : array.fields) values += cells * field.count;
            bytes += cells * array.cell_bytes;
        }
        // 32 rows and 256 values; or, of very wide rows, 4 and a mebibyte.
        least = std::min(std::max<int64_t>(32, divide_up(256, values)),
                         std::max<int64_t>(4, divide_up(mebibyte, bytes)));
        most = std::clamp<int64_t>(8 * mebibyte / bytes, least, 65536);
    }
};

/// Clears the flags of the rows that have something in their first `cells`. It looks at all that is stored,
/// and not only at the chosen columns.
void clear_written(const StoredArray& array, OpenReader open_reader, RowRange rows, int64_t cells,
                   Blanks& blanks) {
    // A shard of the cells' bytes, so that nothing is converted or refused.
    const bool records = array.has_records();
    const Scalar unit{Scalar::Kind::unsigned_integer, records ? 1 : array.cell_bytes};
    Shard view{.columns = records ? array.cell_bytes : std::min(cells, array.across)};
    view.arrays.push_back({.transposed = array.transposed,
                           .fields = {{array.fields.front().name, unit}},
                           .runs = {{0, {0, view.columns}}}});
    const int64_t row_bytes = view.columns * unit.bytes;
    const double fill = array.fields.front().fill;
    const auto is_fill = [&](double value) {
        return value == fill || (std::isnan(value) && std::isnan(fill));
    };
    std::vector<double> values(fill == 0 ? 0 : view.columns);

    const std::unique_ptr<ArrayReader> reader =
        array.raw ? open_raw_reader(array, std::make_shared<InputFile>(array.origins.back().path))
                  : open_reader(array);
    const int64_t piece_rows = std::min(divide_up(mebibyte, row_bytes), rows.size());
    std::vector<std::byte> bytes(piece_rows * row_bytes);
    for (int64_t first = rows.begin; first < rows.end; first += piece_rows) {
        const RowRange piece{first, std::min(first + piece_rows, rows.end)};
        for (const ReadTask& task :
             reader->plan(Scatter(view, view.arrays.front(), unit, piece, bytes.data()), 1))
            task();
        for (int64_t row = piece.begin; row < piece.end; ++row) {
            const auto stored = std::span(bytes).subspan((row - first) * row_bytes, row_bytes);
            if (std::ranges::count(stored, std::byte{}) == row_bytes) continue;
            if (fill != 0) load_values(array.fields.front().scalar, stored.data(), unit.bytes, values);
            if (std::ranges::count_if(values, is_fill) < view.columns) blanks[row - rows.begin] = false;
        }
    }
}

Blanks blanks_of(ArrayGroup arrays, RowRange rows, int64_t cells = max_columns) {
    Blanks blanks(rows.size(), true);
    for (const StoredArray& array : arrays.all) {
        if (array.across > 0 && std::ranges::count(blanks, true) > 0)
            clear_written(array, arrays.open_reader, rows, cells, blanks);
    }
    return blanks;
}

bool is_blank(ArrayGroup arrays, RowRange rows, int64_t cells = max_columns) {
    return std::ranges::count(blanks_of(arrays, rows, cells), false) == 0;
}

/// Sparse data has runs of blank rows too. One stands out if, going by the rows around it, 20 of its own
/// should have had values: chance does that about once in a million tables.
bool stands_out(int64_t run, const Blanks& around) {
    const int64_t written = std::ranges::count(around, false);
    return written > 0 &&
           (written == std::ssize(around) || written >= divide_up(20 * std::ssize(around), run));
}

std::string blank_tail(ArrayGroup arrays, RowRange rows) {
    const RunLengths lengths(arrays.all);
    const auto last = [&](int64_t count) { return intersection(rows, {rows.end - count, rows.end}); };
    // A few cells come first, since one row may pass through many storage chunks.
    if (rows.size() < lengths.least || !is_blank(arrays, last(1), 8) ||
        !is_blank(arrays, last(lengths.least)))
        return "";

    const Blanks blanks = blanks_of(arrays, last(2 * lengths.most));
    const auto before = std::find(blanks.rbegin(), blanks.rend(), false);
    const int64_t run = before - blanks.rbegin();
    const bool is_open = before == blanks.rend();
    if (!is_open && run < lengths.most &&
        !stands_out(run, {before, before + std::min(run, blanks.rend() - before)}))
        return "";
    const double fill = arrays.all.front().fields.front().fill;
    return fmt::format("ends in {}{} rows of zeros{}, as if its writer had stopped early",
                       is_open && run < rows.size() ? "at least " : "", run,
                       fill == 0 ? "" : fmt::format(" or of its fill value {}", fill));
}

/// The longest stretch of the bytes for which the file system keeps nothing. Not every one can tell.
RowRange longest_hole(const std::string& path, RowRange bytes) {
    constexpr int most_holes = 4096;
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    // In memory, looking for a hole walks every page, which takes a third as long as a search.
    struct stat status {};
    struct statfs system {};
    if (::fstatfs(file.number(), &system) == 0 && system.f_type == TMPFS_MAGIC &&
        ::fstat(file.number(), &status) == 0 && status.st_blocks * 512 >= status.st_size)
        return {};
    RowRange longest;
    for (int i = 0; i < most_holes && !bytes.empty(); ++i) {
        const int64_t begin = ::lseek(file.number(), bytes.begin, SEEK_HOLE);
        if (begin < 0 || begin >= bytes.end) break;
        const int64_t data = ::lseek(file.number(), begin, SEEK_DATA);
        bytes.begin = data < 0 ? bytes.end : std::min(data, bytes.end);
        if (bytes.begin - begin > longest.size()) longest = {begin, bytes.begin};
    }
    return longest;
}

/// Some file systems keep zeros that were written as a hole too, so the rows must bear it out.
bool is_gap(const StoredArray& array, RowRange rows, RowRange run) {
    const ArrayGroup arrays{{&array, 1}};
    const RunLengths lengths(arrays.all);
    run = intersection(run, rows);
    if (run.size() < lengths.least || !is_blank(arrays, {run.begin, run.begin + lengths.least})) return false;
    const int64_t reach = 4 * std::min(run.size(), lengths.most / 4);
    Blanks around = blanks_of(arrays, intersection(rows, {run.begin - reach, run.begin}));
    std::ranges::copy(blanks_of(arrays, intersection(rows, {run.end, run.end + reach})),
                      std::back_inserter(around));
    return stands_out(run.size(), around);
}

/// The items of `size` bytes that lie wholly within the bytes.
RowRange whole_items(RowRange bytes, int64_t size) {
    return {divide_up(bytes.begin, size), bytes.end / size};
}

std::string unwritten_gap(const StoredArray& array, RowRange rows) {
    // A reader notices rows that lack their prefix.
    if (!array.raw || array.raw->width_prefix) return "";
    const int64_t offset = array.raw->offset;
    const int64_t row_step = (array.transposed ? array.points : array.across) * array.cell_bytes;
    const RowRange stored_rows = array.transposed ? RowRange{0, array.across} : rows;
    RowRange hole = longest_hole(array.origins.back().path, {offset + stored_rows.begin * row_step,
                                                             offset + stored_rows.end * row_step});
    if (hole.empty()) return "";
    hole = {hole.begin - offset, hole.end - offset};
    const auto describe = [](const char* what, RowRange run) {
        return fmt::format("has {} {}:{} of zeros, which its file system says were never written", what,
                           run.begin, run.end);
    };
    const RowRange run = whole_items(hole, row_step);
    if (!array.transposed) return is_gap(array, rows, run) ? describe("rows", run) : "";

    StoredArray upright = array;
    upright.transposed = false;
    std::swap(upright.points, upright.across);
    if (is_gap(upright, stored_rows, run)) return describe("columns", run);
    // Points that are missing leave a hole in every stored row.
    const int64_t start = (hole.begin + hole.size() / 2) / row_step * row_step;
    const RowRange points =
        whole_items(intersection({hole.begin - start, hole.end - start}, {0, row_step}), array.cell_bytes);
    return is_gap(array, rows, points) ? describe("rows", points) : "";
}

}  // namespace

std::string find_blank_rows(std::span<const StoredArray> arrays, OpenReader open_reader, RowRange rows) {
    if (rows.empty() || std::ranges::any_of(arrays, &StoredArray::unwritten)) return "";
    std::string found = blank_tail({arrays, open_reader}, rows);
    for (const StoredArray& array : arrays) {
        if (found.empty() && !(array.runs.size() == 1 && array.runs.front().is_mask))
            found = unwritten_gap(array, rows);
    }
    return found;
}

}  // namespace knn

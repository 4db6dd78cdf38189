#include "storage/hdf5/lzf.hpp"

#include <algorithm>
#include <climits>

#include "storage/hdf5/versions.hpp"

#if KNN_HAVE_LZF
extern "C" {
#include <lzf.h>
}
#endif

namespace knn {

bool has_lzf() {
    return KNN_HAVE_LZF;
}

namespace hdf5 {
namespace {

/// Three bytes of LZF stand for at most 264.
constexpr size_t max_expansion = 88;

size_t run_filter(unsigned flags, size_t parameter_count, const unsigned* parameters, size_t bytes,
                  size_t* room, void** buffer) {
    if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
    // h5py stores the size of a storage chunk, but an earlier filter may have added to it.
    size_t size = std::max<size_t>(parameter_count >= 3 ? parameters[2] : 0, 2 * bytes);
    for (; size > 0 && size / 2 <= max_expansion * bytes + (parameter_count >= 3 ? parameters[2] : 0);
         size *= 2) {
        void* const out = H5allocate_memory(size, false);
        if (out == nullptr) return 0;
        const size_t written = decompress_lzf({static_cast<const std::byte*>(*buffer), bytes},
                                              {static_cast<std::byte*>(out), size});
        H5free_memory(written > 0 ? *buffer : out);
        if (written == 0) continue;
        *buffer = out;
        *room = size;
        return written;
    }
    return 0;
}

}  // namespace

void register_lzf() {
    static const H5Z_class2_t filter{H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, run_filter};
    [[maybe_unused]] static const bool registered = has_lzf() && H5Zregister(&filter) >= 0;
}

size_t decompress_lzf([[maybe_unused]] std::span<const std::byte> in,
                      [[maybe_unused]] std::span<std::byte> out) {
#if KNN_HAVE_LZF
    if (in.empty() || in.size() > UINT_MAX) return 0;
    return lzf_decompress(in.data(), in.size(), out.data(), std::min<size_t>(out.size(), UINT_MAX));
#else
    return 0;
#endif
}

}  // namespace hdf5
}  // namespace knn

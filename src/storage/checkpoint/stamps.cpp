#include "storage/checkpoint/stamps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "storage/checkpoint/digest_bytes.hpp"
#include "storage/file/file.hpp"

namespace knn {
namespace {

template <typename Visit>
void for_each_origin(const Catalogue& catalogue, const Visit& visit) {
    for (const Shard& shard : catalogue.shards()) {
        for (const StoredArray& array : shard.arrays) {
            for (const Origin& origin : array.origins) visit(array, origin);
        }
    }
}

}  // namespace

std::string stamp_text(const Catalogue& train, const Catalogue& queries) {
    std::string text;
    for (const Catalogue* side : {&train, &queries}) {
        for_each_origin(*side, [&](const StoredArray& array, const Origin& origin) {
            const FileStamp& stamp = origin.stamp;
            text += fmt::format("{} {} {} {} {}\n", stamp.inode, stamp.bytes, stamp.modified_ns,
                                stamp.changed_ns, array.name.dataset);
        });
        text += '\n';
    }
    return fmt::format("{:016x}", digest_bytes(std::as_bytes(std::span(text)), 0));
}

void let_stamps_settle(std::span<const FileStamp> stamps) {
    using namespace std::chrono_literals;
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    std::chrono::nanoseconds longest{};
    for (const FileStamp& stamp : stamps) {
        const std::chrono::nanoseconds changed(stamp.changed_ns);
        // Lustre keeps whole seconds. Linux's own clock for files ticks at least every 10 ms.
        const std::chrono::nanoseconds tick = changed % 1s == 0s ? 2s : 20ms;
        longest = std::max(longest, std::min(changed + tick - now, tick));
    }
    std::this_thread::sleep_for(longest);
}

void let_stamps_settle(const Catalogue& catalogue) {
    std::vector<FileStamp> stamps;
    for_each_origin(catalogue, [&](const StoredArray& /*array*/, const Origin& origin) {
        stamps.push_back(origin.stamp);
    });
    let_stamps_settle(stamps);
}

std::string newer_input(const Catalogue& catalogue, const std::string& path) {
    const int64_t since_ns = InputFile(path).stamp().modified_ns;
    std::string found;
    for_each_origin(catalogue, [&](const StoredArray& /*array*/, const Origin& origin) {
        if (found.empty() && origin.stamp.modified_ns > since_ns) found = origin.path;
    });
    return found;
}

}  // namespace knn

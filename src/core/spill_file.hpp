#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace knn {

/// A file for what does not fit in memory. It is made by the first append(), and has no name, so nothing is
/// left of it however the process ends. Throws Error.
class SpillFile {
public:
    /// `remedy` is a sentence, for when the folder does not serve.
    SpillFile(std::string folder, std::string remedy)
        : folder_(std::move(folder)), remedy_(std::move(remedy)) {}
    SpillFile(SpillFile&& other) noexcept;
    SpillFile& operator=(SpillFile&&) = delete;
    ~SpillFile();

    [[nodiscard]] int64_t size() const { return size_; }
    void append(std::span<const std::byte> bytes);
    /// Several threads may call it at once.
    void read(int64_t offset, std::span<std::byte> out) const;

private:
    template <typename Transfer>
    void transfer_all(int64_t bytes, const Transfer& transfer) const;
    [[noreturn]] void fail(int cause) const;

    std::string folder_;
    std::string remedy_;
    int descriptor_ = -1;
    int64_t size_ = 0;
};

}  // namespace knn

#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace knn {

/// The distinct labels in ascending order, and where in it each code of a ClassCoder lands.
template <typename Label>
struct Classes {
    std::vector<Label> labels;
    std::vector<uint32_t> index_of_code;
};

/// Numbers labels as they first appear, so that one pass over them is enough.
template <typename Label>
class ClassCoder {
public:
    uint32_t code_of(const Label& label) {
        return codes_.try_emplace(label, static_cast<uint32_t>(codes_.size())).first->second;
    }

    [[nodiscard]] int64_t size() const { return std::ssize(codes_); }

    /// Text is ordered by its bytes, which for UTF-8 is by code point.
    [[nodiscard]] Classes<Label> sorted() const {
        Classes<Label> classes;
        for (const auto& entry : codes_) classes.labels.push_back(entry.first);
        std::ranges::sort(classes.labels);
        classes.index_of_code.resize(codes_.size());
        for (uint32_t i = 0; i < classes.labels.size(); ++i)
            classes.index_of_code[codes_.at(classes.labels[i])] = i;
        return classes;
    }

private:
    std::unordered_map<Label, uint32_t> codes_;
};

}  // namespace knn

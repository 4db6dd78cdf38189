#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "core/error.hpp"

namespace knn {

/// The distinct labels in ascending order, and where in it each code of a ClassCoder lands.
template <typename Label>
struct Classes {
    std::vector<Label> labels;
    std::vector<uint32_t> index_of_code;
};

/// Numbers labels as they first appear, so that one pass over them is enough.
template <typename Label>
class ExactCoder {
public:
    uint32_t code_of(const Label& label) {
        return codes_.try_emplace(label, static_cast<uint32_t>(codes_.size())).first->second;
    }

    /// Empty for a label that has not appeared.
    [[nodiscard]] std::optional<uint32_t> find(const Label& label) const {
        const auto found = codes_.find(label);
        return found == codes_.end() ? std::nullopt : std::optional(found->second);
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

struct AmbiguousLabel : InputError {
    using InputError::InputError;

    /// The same, with where the later of the two labels is.
    [[nodiscard]] InputError at(const std::string& place) const { return InputError(place + ": " + what()); }
};

/// An ExactCoder for text, where labels that are equal in NFC are one class. Throws AmbiguousLabel for one
/// that equals an earlier one only in NFKC, since the two may be meant as one class or as two.
class TextCoder {
public:
    uint32_t code_of(const std::string& label);
    [[nodiscard]] std::optional<uint32_t> find(const std::string& label) const;
    [[nodiscard]] int64_t size() const { return plain_.size(); }

    /// A class is named as its labels spell it, or in NFC if they differ.
    [[nodiscard]] Classes<std::string> sorted() const;

private:
    /// `plain` is the class in NFKC.
    [[nodiscard]] const std::string& name_of(uint32_t code, const std::string& plain) const;

    ExactCoder<std::string> plain_;                    ///< of the labels in NFKC
    std::unordered_map<uint32_t, std::string> names_;  ///< by code; only where it may differ from that
};

template <typename Label>
using ClassCoder = std::conditional_t<std::is_same_v<Label, std::string>, TextCoder, ExactCoder<Label>>;

}  // namespace knn

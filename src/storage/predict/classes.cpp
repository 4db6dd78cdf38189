#include "storage/predict/classes.hpp"

#include <fmt/format.h>

#include "storage/shard/unicode.hpp"

namespace knn {
namespace {

/// Of two texts that are equal in NFKC.
void check_one_class(const std::string& name, const std::string& label) {
    if (name == label || to_nfc(name) == to_nfc(label)) return;
    throw AmbiguousLabel(
        fmt::format("the labels '{}' and '{}' differ only in the form of a character, shown here by its "
                    "Unicode number. Write them "
                    "alike if they are one class, or else rename one.",
                    with_escapes(name), with_escapes(label)));
}

}  // namespace

const std::string& TextCoder::name_of(uint32_t code, const std::string& plain) const {
    const auto found = names_.find(code);
    return found == names_.end() ? plain : found->second;
}

uint32_t TextCoder::code_of(const std::string& label) {
    const std::string plain = to_nfkc(label);
    const int64_t known = size();
    const uint32_t code = plain_.code_of(plain);
    const std::string& name = name_of(code, plain);
    if (name == label) return code;
    if (code < known) check_one_class(name, label);
    names_[code] = code < known ? to_nfc(label) : label;
    return code;
}

std::optional<uint32_t> TextCoder::find(const std::string& label) const {
    const std::string plain = to_nfkc(label);
    const std::optional<uint32_t> code = plain_.find(plain);
    if (code) check_one_class(name_of(*code, plain), label);
    return code;
}

Classes<std::string> TextCoder::sorted() const {
    const Classes<std::string> plain = plain_.sorted();
    ExactCoder<std::string> named;
    for (uint32_t code = 0; code < size(); ++code)
        named.code_of(name_of(code, plain.labels[plain.index_of_code[code]]));
    return named.sorted();
}

}  // namespace knn

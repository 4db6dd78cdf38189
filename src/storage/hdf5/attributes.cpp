#include "storage/hdf5/attributes.hpp"

#include <cstring>

namespace knn::hdf5 {
namespace {

/// read(buffer) fetches `count` strings of the type.
template <typename Read>
std::vector<std::string> fetch_strings(hid_t type, int64_t count, const Read& read) {
    std::vector<std::string> strings;
    if (H5Tis_variable_str(type) > 0) {
        std::vector<char*> pointers(count);
        read(static_cast<void*>(pointers.data()));
        for (char* pointer : pointers) {
            strings.emplace_back(pointer == nullptr ? "" : pointer);
            H5free_memory(pointer);
        }
        return strings;
    }
    const size_t width = H5Tget_size(type);
    const bool has_spaces = H5Tget_strpad(type) == H5T_STR_SPACEPAD;
    std::vector<char> letters(count * width);
    read(letters.data());
    for (size_t at = 0; at < letters.size(); at += width) {
        std::string& text = strings.emplace_back(&letters[at], ::strnlen(&letters[at], width));
        if (has_spaces) text.erase(text.find_last_not_of(' ') + 1);
    }
    return strings;
}

}  // namespace

bool has_attribute(hid_t object, const std::string& name) {
    return H5Aexists(object, name.c_str()) > 0;
}

std::vector<std::string> texts_attribute(hid_t object, const std::string& name, const Checker& check) {
    if (!has_attribute(object, name)) return {};
    const Handle attribute = check.own(H5Aopen(object, name.c_str(), H5P_DEFAULT));
    const Handle type = check.own(H5Aget_type(attribute.id()));
    const int64_t count = H5Sget_simple_extent_npoints(check.own(H5Aget_space(attribute.id())).id());
    if (H5Tget_class(type.id()) != H5T_STRING || count <= 0) return {};
    return fetch_strings(type.id(), count,
                         [&](void* out) { check(H5Aread(attribute.id(), type.id(), out)); });
}

std::string text_attribute(hid_t object, const std::string& name, const Checker& check) {
    std::vector<std::string> texts = texts_attribute(object, name, check);
    return texts.size() == 1 ? std::move(texts.front()) : "";
}

std::vector<double> number_attribute(hid_t object, const char* name, const Checker& check) {
    if (!has_attribute(object, name)) return {};
    const Handle attribute = check.own(H5Aopen(object, name, H5P_DEFAULT));
    const H5T_class_t kind = H5Tget_class(check.own(H5Aget_type(attribute.id())).id());
    if (kind != H5T_INTEGER && kind != H5T_FLOAT) return {};
    const Handle space = check.own(H5Aget_space(attribute.id()));
    std::vector<double> values(check(H5Sget_simple_extent_npoints(space.id())));
    if (!values.empty()) check(H5Aread(attribute.id(), H5T_NATIVE_DOUBLE, values.data()));
    return values;
}

std::vector<std::string> read_strings(hid_t dataset, const std::string& field, RowRange rows,
                                      const Checker& check, std::array<int64_t, 2> grain) {
    Box box = dataset_extent(dataset, check);
    box.at(0) = rows;
    if (volume(box) == 0) return {};
    Handle wanted = check.own(H5Dget_type(dataset));
    Handle string = check.own(H5Tcopy(wanted.id()));
    if (!field.empty()) {
        const Handle member = check.own(
            H5Tget_member_type(wanted.id(), check(H5Tget_member_index(wanted.id(), field.c_str()))));
        string = check.own(H5Tget_class(member.id()) == H5T_ARRAY ? H5Tget_super(member.id())
                                                                  : H5Tcopy(member.id()));
        wanted = check.own(H5Tcreate(H5T_COMPOUND, H5Tget_size(member.id())));
        check(H5Tinsert(wanted.id(), field.c_str(), 0, member.id()));
    }
    const auto count =
        static_cast<int64_t>(volume(box) * (H5Tget_size(wanted.id()) / H5Tget_size(string.id())));
    return fetch_strings(string.id(), count,
                         [&](void* out) { read_box(dataset, wanted.id(), box, grain, out, check); });
}

}  // namespace knn::hdf5

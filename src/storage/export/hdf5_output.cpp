#include "storage/export/hdf5_output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "storage/hdf5/library.hpp"

namespace knn {
namespace {

using hdf5::Checker;
using hdf5::Handle;

/// Room for the file's own structure.
constexpr double overhead_bytes = 64 * kibibyte;

Handle make_type(ArrayType type, const Checker& check) {
    if (type == ArrayType::boolean) {
        Handle boolean = check.own(H5Tenum_create(H5T_NATIVE_INT8));
        for (const int8_t value : {0, 1})
            check(H5Tenum_insert(boolean.id(), value != 0 ? "TRUE" : "FALSE", &value));
        return boolean;
    }
    if (type == ArrayType::text) {
        Handle text = check.own(H5Tcopy(H5T_C_S1));
        check(H5Tset_size(text.id(), H5T_VARIABLE));
        check(H5Tset_cset(text.id(), H5T_CSET_UTF8));
        return text;
    }
    hid_t native = H5T_NATIVE_DOUBLE;
    if (type == ArrayType::int32) native = H5T_NATIVE_INT32;
    if (type == ArrayType::int64) native = H5T_NATIVE_INT64;
    if (type == ArrayType::uint64) native = H5T_NATIVE_UINT64;
    if (type == ArrayType::float32) native = H5T_NATIVE_FLOAT;
    return check.own(H5Tcopy(native));
}

}  // namespace

struct Hdf5Output::State {
    struct Array {
        Handle dataset;
        std::vector<int64_t> shape;
        int64_t rows_written = 0;

        [[nodiscard]] int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
        [[nodiscard]] int64_t row_values() const {
            int64_t values = 1;
            for (size_t axis = 1; axis < shape.size(); ++axis) values *= shape[axis];
            return values;
        }
    };

    explicit State(std::unique_ptr<PartialFile> new_file)
        : partial(std::move(new_file)), check(partial->path(), Checker::Access::write) {}

    [[nodiscard]] Handle timeless(hid_t list_class) const {
        Handle creation = check.own(H5Pcreate(list_class));
        check(H5Pset_obj_track_times(creation.id(), false));
        return creation;
    }

    [[nodiscard]] Handle space(const std::vector<int64_t>& shape) const {
        return shape.empty() ? check.own(H5Screate(H5S_SCALAR)) : hdf5::make_space(shape, check);
    }

    void append(const std::string& name, ArrayType type, const void* values, int64_t count) {
        if (count == 0) return;
        State::Array& array = arrays.at(name);
        const int64_t rows = count / array.row_values();
        if (rows * array.row_values() != count || rows > array.rows() - array.rows_written) {
            throw Error(fmt::format("{} values do not fit {}:{}.", count, partial->path(), name));
        }
        const hdf5::Lock lock;
        const Handle in_file = check.own(H5Dget_space(array.dataset.id()));
        std::vector<int64_t> shape = array.shape;
        if (!shape.empty()) {
            shape[0] = rows;
            const std::vector<hsize_t> sizes(shape.begin(), shape.end());
            std::vector<hsize_t> start(shape.size());
            start[0] = array.rows_written;
            check(H5Sselect_hyperslab(in_file.id(), H5S_SELECT_SET, start.data(), nullptr, sizes.data(),
                                      nullptr));
        }
        check(H5Dwrite(array.dataset.id(), make_type(type, check).id(), space(shape).id(), in_file.id(),
                       H5P_DEFAULT, values));
        array.rows_written += rows;
    }

    void set_attribute(const std::string& object, const char* name, ArrayType type,
                       const std::vector<int64_t>& shape, const void* values) const {
        const hdf5::Lock lock;
        const Handle stored = make_type(type, check);
        const Handle owner = check.own(H5Oopen(file.id(), object.c_str(), H5P_DEFAULT));
        const Handle attribute =
            check.own(H5Acreate2(owner.id(), name, stored.id(), space(shape).id(), H5P_DEFAULT, H5P_DEFAULT));
        if (values != nullptr) check(H5Awrite(attribute.id(), stored.id(), values));
    }

    std::unique_ptr<PartialFile> partial;
    Checker check;
    Handle file;
    std::map<std::string, Array> arrays;
};

Hdf5Output::Hdf5Output(const Destination& destination, double bytes)
    : state_(std::make_unique<State>(destination.open(".h5", bytes + overhead_bytes))) {
    const hdf5::Lock lock;
    state_->file = hdf5::create_file(state_->partial->path(), state_->check);
    // By this mark a search of the folder knows the file for no shard.
    set_attribute("/", "knn_mpi_version", destination.version);
}

Hdf5Output::~Hdf5Output() = default;

void Hdf5Output::add_group(const std::string& name) {
    const hdf5::Lock lock;
    const Handle creation = state_->timeless(H5P_GROUP_CREATE);
    const Handle group = state_->check.own(
        H5Gcreate2(state_->file.id(), name.c_str(), H5P_DEFAULT, creation.id(), H5P_DEFAULT));
}

void Hdf5Output::add_array(const std::string& name, ArrayType type, const std::vector<int64_t>& shape) {
    const hdf5::Lock lock;
    const Checker& check = state_->check;
    const Handle creation = state_->timeless(H5P_DATASET_CREATE);
    Handle dataset =
        check.own(H5Dcreate2(state_->file.id(), name.c_str(), make_type(type, check).id(),
                             state_->space(shape).id(), H5P_DEFAULT, creation.id(), H5P_DEFAULT));
    state_->arrays.emplace(name, State::Array{std::move(dataset), shape});
}

void Hdf5Output::append(const std::string& name, std::span<const int64_t> values) {
    state_->append(name, ArrayType::int64, values.data(), std::ssize(values));
}

void Hdf5Output::append(const std::string& name, std::span<const uint64_t> values) {
    state_->append(name, ArrayType::uint64, values.data(), std::ssize(values));
}

void Hdf5Output::append(const std::string& name, std::span<const float> values) {
    state_->append(name, ArrayType::float32, values.data(), std::ssize(values));
}

void Hdf5Output::append(const std::string& name, std::span<const double> values) {
    state_->append(name, ArrayType::float64, values.data(), std::ssize(values));
}

void Hdf5Output::append(const std::string& name, std::span<const std::string> values) {
    std::vector<const char*> texts(values.size());
    std::ranges::transform(values, texts.begin(), [](const std::string& text) { return text.c_str(); });
    state_->append(name, ArrayType::text, static_cast<const void*>(texts.data()), std::ssize(texts));
}

void Hdf5Output::append(const std::string& name, std::span<const uint8_t> values) {
    state_->append(name, ArrayType::boolean, values.data(), std::ssize(values));
}

void Hdf5Output::set_attribute(const std::string& object, const char* name, const std::string& value) {
    const char* text = value.c_str();
    state_->set_attribute(object, name, ArrayType::text, {}, static_cast<const void*>(&text));
}

void Hdf5Output::set_attribute(const std::string& object, const char* name, int64_t value) {
    state_->set_attribute(object, name, ArrayType::int64, {}, &value);
}

void Hdf5Output::set_attribute(const std::string& object, const char* name,
                               const std::vector<int64_t>& values) {
    state_->set_attribute(object, name, ArrayType::int64, {std::ssize(values)},
                          values.empty() ? nullptr : values.data());
}

void Hdf5Output::commit() {
    {
        const hdf5::Lock lock;
        for (auto& [name, array] : state_->arrays) {
            if (array.rows_written != array.rows()) {
                throw Error(fmt::format("{}:{} holds {} of {} rows.", state_->partial->path(), name,
                                        array.rows_written, array.rows()));
            }
            state_->check(H5Dclose(array.dataset.release()));
        }
        state_->check(H5Fclose(state_->file.release()));
    }
    state_->partial->commit();
}

}  // namespace knn

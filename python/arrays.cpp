#include "python/arrays.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "backends/cuda/cuda_backend.hpp"
#include "core/strided.hpp"

namespace knn::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

/// In the order of Type.
constexpr std::array<Code, 13> type_codes{Code::Bool,   Code::UInt,  Code::Int,  Code::UInt, Code::Int,
                                          Code::UInt,   Code::Int,   Code::UInt, Code::Int,  Code::Float,
                                          Code::Bfloat, Code::Float, Code::Float};

Type type_of_dtype(nb::dlpack::dtype dtype) {
    for (size_t i = 0; i < type_codes.size(); ++i) {
        const auto type = static_cast<Type>(i);
        if (dtype == nb::dlpack::dtype{static_cast<uint8_t>(type_codes.at(i)),
                                       static_cast<uint8_t>(8 * type_bytes(type)), 1})
            return type;
    }
    throw nb::type_error(
        "the rows must be booleans, integers, or real numbers of 16, 32 or 64 bits. Convert them to one of "
        "those.");
}

/// `is_bfloat16` is for NumPy, which has no such type of its own, and shows them as uint16.
HeldRows rows_of_array(const nb::ndarray<nb::ro>& array, bool is_bfloat16) {
    if (array.ndim() != 2)
        throw std::invalid_argument(
            "the rows must be a 2-D array, with a point in each row. Make one point a row with x[None].");
    Rows rows{array.data(), static_cast<int64_t>(array.shape(0)), static_cast<int64_t>(array.shape(1)),
              is_bfloat16 ? Type::bfloat16 : type_of_dtype(array.dtype())};
    rows.row_stride = array.stride(0) * type_bytes(rows.type);
    rows.column_stride = array.stride(1) * type_bytes(rows.type);
    if (array.device_type() == nb::device::cuda::value ||
        array.device_type() == nb::device::cuda_managed::value)
        rows.device = array.device_id();
    return {std::move(rows), std::make_shared<nb::ndarray<nb::ro>>(array)};
}

/// `fill(first, count, buffer)` writes rows of the example's columns and type.
HeldRows rows_of_reader(int64_t count, const HeldRows& example, nb::object fill) {
    Rows rows{nullptr, count, example.rows.columns, example.rows.type};
    rows.read = [fill = share(std::move(fill)), bytes = rows.columns * type_bytes(rows.type)](
                    int64_t first, int64_t wanted, void* out) {
        const nb::gil_scoped_acquire gil;
        (*fill)(first, wanted,
                nb::steal(PyMemoryView_FromMemory(static_cast<char*>(out), wanted * bytes, PyBUF_WRITE)));
    };
    return {std::move(rows)};
}

void set_groups(HeldRows& held,
                const nb::ndarray<const int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>& groups) {
    held.groups.assign(groups.data(), groups.data() + groups.size());
    held.groups.resize(held.rows.rows);
    held.rows.groups = held.groups.data();
}

using DeviceArray = nb::ndarray<nb::array_api>;

/// A new array on a GPU, like `host`. It gets those values if there are any.
DeviceArray on_device(int device, const std::vector<size_t>& shape,
                      const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>& host) {
    size_t bytes = host.itemsize();
    for (const size_t extent : shape) bytes *= extent;
    const CudaContextKeeper keeper(true);
    const std::unique_ptr<DeviceArrays> arrays = make_cuda_arrays(device);
    auto memory =
        std::make_unique<Buffer>(arrays->allocate(std::max<int64_t>(static_cast<int64_t>(bytes), 1)));
    void* data = memory->get();
    if (host.size() > 0)
        arrays->copy(data, host.data(), static_cast<int64_t>(std::min(bytes, host.nbytes())));
    const nb::capsule owner(memory.release(), [](void* owned) noexcept {
        const CudaContextKeeper freeing(true);
        delete static_cast<Buffer*>(owned);
    });
    return {data, shape.size(), shape.data(), owner, nullptr, host.dtype(), nb::device::cuda::value, device};
}

}  // namespace

std::shared_ptr<nb::object> share(nb::object object) {
    return {new nb::object(std::move(object)), [](nb::object* held) {
                const nb::gil_scoped_acquire gil;
                delete held;
            }};
}

void bind_arrays(nb::module_& module) {
    nb::class_<HeldRows>(module, "Rows")
        .def_static("of_array", rows_of_array, nb::arg("array").noconvert(), nb::arg("is_bfloat16") = false)
        .def_static("of_reader", rows_of_reader)
        .def("set_groups", set_groups)
        .def_prop_ro("count", [](const HeldRows& held) { return held.rows.rows; })
        .def_prop_ro("device", [](const HeldRows& held) { return held.rows.device.value_or(-1); });
    module.def("on_device", on_device);
}

}  // namespace knn::python

// knn_mpi._native: the library's own classes, as they are. The package's Python code makes them pleasant.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cluster/spread_engine.hpp"
#include "core/units.hpp"
#include "python/arrays.hpp"
#include "python/transport.hpp"

namespace knn::python {
namespace {

namespace nb = nanobind;

template <typename Value>
using Matrix = nb::ndarray<Value, nb::ndim<2>, nb::c_contig>;

/// Lets Ctrl-C in, and shows `show`, which may be None, the share that is done. It must outlive the call.
std::function<void(double)> heartbeat(nb::handle show) {
    return [show](double share) {
        const nb::gil_scoped_acquire gil;
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
        if (!show.is_none()) show(share);
    };
}

/// What all questions take. It holds no Python object, so it may be used without the GIL.
struct PythonAsking {
    Queries queries;
    SearchOptions options;
    Statistics statistics;

    PythonAsking(const HeldRows* rows, int group, bool include_self, nb::handle progress) {
        if (rows != nullptr) queries = rows->rows;
        options.group = static_cast<Grouping>(group);
        options.include_self = include_self;
        options.progress = heartbeat(progress);
        options.statistics = &statistics;
    }
};

Index open_index(const HeldRows& train, IndexOptions options, nb::object transport) {
    options.progress = heartbeat(nb::none());
    std::shared_ptr<Transport> ranks = transport.is_none() ? nullptr : transport_over(std::move(transport));
    const nb::gil_scoped_release unlocked;
    return ranks ? spread_index(std::move(ranks), train.rows, options) : Index(train.rows, options);
}

void search_into(const Index& index, const PythonAsking& asking, int64_t k, const Matrix<double>& distances,
                 const Matrix<int64_t>& neighbors) {
    Output output{distances.data(), neighbors.data(), static_cast<int64_t>(distances.shape(0))};
    // Another thread may have added rows since a k was found too large for arrays to be made.
    if (static_cast<int64_t>(distances.shape(1)) != k) output.distances = nullptr;
    if (distances.device_type() == nb::device::cuda::value) output.device = distances.device_id();
    const nb::gil_scoped_release unlocked;
    index.search_into(output, asking.queries, k, asking.options);
}

template <typename Value>
nb::ndarray<nb::numpy, Value> to_numpy(std::vector<Value> values) {
    // An array without an address would count as absent.
    values.reserve(1);
    auto* owned = new std::vector<Value>(std::move(values));
    return {owned->data(), {owned->size()}, nb::capsule(owned, [](void* vector) noexcept {
                delete static_cast<std::vector<Value>*>(vector);
            })};
}

auto without_gil(const auto& work) {
    const nb::gil_scoped_release unlocked;
    return work();
}

nb::tuple within(const Index& index, const PythonAsking& asking, double radius) {
    Ragged found = without_gil([&] { return index.within(asking.queries, radius, asking.options); });
    return nb::make_tuple(to_numpy(std::move(found.offsets)), to_numpy(std::move(found.distances)),
                          to_numpy(std::move(found.neighbors)));
}

auto count(const Index& index, const PythonAsking& asking, const std::vector<double>& radii) {
    return to_numpy(without_gil([&] { return index.count(asking.queries, radii, asking.options); }));
}

auto components(const Index& index, const PythonAsking& asking, double radius, int64_t min_size) {
    return to_numpy(without_gil([&] { return index.components(radius, min_size, asking.options); }));
}

void bind_index(nb::module_& module) {
    using Unlocked = nb::call_guard<nb::gil_scoped_release>;
    nb::class_<IndexOptions>(module, "Options")
        .def(nb::init<>())
        .def_rw("metric", &IndexOptions::metric)
        .def_rw("box", &IndexOptions::box)
        .def_rw("skip_invalid", &IndexOptions::skip_invalid)
        .def_rw("backend", &IndexOptions::backend)
        .def_rw("device", &IndexOptions::device, nb::arg().none())
        .def_rw("threads", &IndexOptions::threads, nb::arg().none())
        .def_rw("memory", &IndexOptions::memory, nb::arg().none())
        .def_rw("device_memory", &IndexOptions::device_memory, nb::arg().none())
        .def_rw("copy", &IndexOptions::copy);
    nb::class_<Statistics>(module, "Statistics")
        .def_ro("device", &Statistics::device)
        .def_ro("filter", &Statistics::filter)
        .def_ro("resident", &Statistics::resident)
        .def_ro("by_trees", &Statistics::by_trees)
        .def_ro("pruned_pairs", &Statistics::pruned_pairs)
        .def_ro("skipped_rows", &Statistics::skipped_rows)
        .def_ro("skipped_queries", &Statistics::skipped_queries)
        .def_ro("scan_seconds", &Statistics::scan_seconds)
        .def_ro("read_wait_seconds", &Statistics::read_wait_seconds)
        .def_ro("longest_launch_seconds", &Statistics::longest_launch_seconds)
        .def_ro("reranked_pairs", &Statistics::reranked_pairs);
    nb::class_<PythonAsking>(module, "Asking")
        .def(nb::init<const HeldRows*, int, bool, nb::handle>(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 5>())
        .def("set_radius", [](PythonAsking& asking, double radius) { asking.options.radius = radius; })
        .def_ro("statistics", &PythonAsking::statistics);
    nb::class_<Index>(module, "Index")
        .def_static("open", open_index, nb::arg(), nb::arg(), nb::arg().none())
        .def_prop_ro("size", &Index::size)
        .def_prop_ro("columns", &Index::columns)
        .def("query_count",
             [](const Index& index, const PythonAsking& asking) { return index.query_count(asking.queries); })
        .def(
            "add", [](Index& index, const HeldRows& rows) { index.add(rows.rows); }, Unlocked())
        .def(
            "reset", [](Index& index, const HeldRows& rows) { index.reset(rows.rows); }, Unlocked())
        .def("within", within)
        .def("count", count)
        .def("components", components)
        .def("search_into", search_into, nb::arg(), nb::arg(), nb::arg().noconvert(), nb::arg().noconvert());
}

}  // namespace
}  // namespace knn::python

NB_MODULE(_native, module) {
    nanobind::set_leak_warnings(false);
    module.attr("version") = KNN_VERSION;
    module.def("parse_size", [](const std::string& name, const std::string& text) {
        try {
            return knn::parse_size(name, text);
        } catch (const std::exception& error) {
            throw std::invalid_argument(error.what());
        }
    });
    knn::python::bind_arrays(module);
    knn::python::bind_index(module);
}

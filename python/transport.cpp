#include "python/transport.hpp"

#include "python/arrays.hpp"

namespace knn::python {
namespace {

namespace nb = nanobind;

nb::object buffer_of(std::span<std::byte> bytes) {
    static char nothing = 0;
    return nb::steal(PyMemoryView_FromMemory(bytes.empty() ? &nothing : reinterpret_cast<char*>(bytes.data()),
                                             std::ssize(bytes), PyBUF_WRITE));
}

class PythonTransport final : public Transport {
public:
    explicit PythonTransport(nb::object transport)
        : rank_(nb::cast<int>(transport.attr("rank"))),
          size_(nb::cast<int>(transport.attr("size"))),
          transport_(share(std::move(transport))) {}

    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return size_; }

    std::shared_ptr<Transport> node() override {
        const nb::gil_scoped_acquire gil;
        return transport_over(transport_->attr("node")());
    }

    void reduce(Reduction reduction, std::span<int64_t> values) override {
        reduce(reduction, std::as_writable_bytes(values), "q");
    }
    void reduce(Reduction reduction, std::span<double> values) override {
        reduce(reduction, std::as_writable_bytes(values), "d");
    }

    void broadcast(int root, std::span<std::byte> bytes) override {
        const nb::gil_scoped_acquire gil;
        transport_->attr("broadcast")(root, buffer_of(bytes));
    }

    void all_gather(std::span<std::byte> buffer, std::span<const Extent> parts) override {
        const nb::gil_scoped_acquire gil;
        nb::list counts;
        nb::list offsets;
        for (const Extent& part : parts) {
            counts.append(part.bytes);
            offsets.append(part.offset);
        }
        transport_->attr("all_gather")(buffer_of(buffer), counts, offsets);
    }

    void exchange(std::span<const Message> sent, std::span<const Message> received) override {
        const nb::gil_scoped_acquire gil;
        const auto listed = [](std::span<const Message> messages) {
            nb::list list;
            for (const Message& message : messages)
                list.append(nb::make_tuple(buffer_of(message.bytes), message.peer));
            return list;
        };
        transport_->attr("exchange")(listed(sent), listed(received));
    }

private:
    void reduce(Reduction reduction, std::span<std::byte> values, const char* format) {
        const nb::gil_scoped_acquire gil;
        transport_->attr("reduce")(static_cast<int>(reduction), buffer_of(values).attr("cast")(format));
    }

    int rank_;
    int size_;
    std::shared_ptr<nb::object> transport_;
};

}  // namespace

std::shared_ptr<Transport> transport_over(nb::object transport) {
    return std::make_shared<PythonTransport>(std::move(transport));
}

}  // namespace knn::python

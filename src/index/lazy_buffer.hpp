#pragma once

#include "scan/backend.hpp"

namespace knn {

/// An array in a back end's host memory. Pinning is slow, so it waits for the first use, on whichever thread
/// that is. The elements are not initialised.
template <class Element>
class LazyBuffer {
public:
    LazyBuffer(Backend& backend, int64_t elements) : backend_(&backend), elements_(elements) {}

    void allocate() {
        if (!memory_ && elements_ > 0)
            memory_ = backend_->allocate_host(elements_ * int64_t{sizeof(Element)});
    }

    // These three need allocate() to have been called.
    [[nodiscard]] std::byte* bytes() const { return memory_.get(); }
    [[nodiscard]] Element* data() const { return reinterpret_cast<Element*>(memory_.get()); }
    [[nodiscard]] std::span<Element> first(int64_t count) const {
        return {data(), static_cast<size_t>(count)};
    }

private:
    Backend* backend_;
    int64_t elements_;
    HostBuffer memory_;
};

}  // namespace knn

// The border between the library and its caller: turns, forks, CUDA contexts, and the words of errors.

#include "knn/index.hpp"

#include <unistd.h>

#include <atomic>
#include <cctype>
#include <mutex>
#include <stdexcept>

#include "backends/cuda/cuda_backend.hpp"
#include "core/error.hpp"
#include "index/engine.hpp"

namespace knn {
namespace {

/// The command line's options go by their names in IndexOptions: "--device-memory" is "device_memory".
std::string without_flags(std::string text) {
    for (size_t at = 0; (at = text.find('-', at)) != std::string::npos; ++at) {
        const size_t name = text.find_first_not_of('-', at);
        const bool begins_word = at == 0 || text[at - 1] == ' ';
        if (!begins_word || name == std::string::npos || (name != at + 2 && text.compare(at, 3, "-k ") != 0))
            continue;
        text.erase(at, name - at);
        for (size_t i = at; i < text.size() && (std::islower(text[i]) != 0 || text[i] == '-'); ++i) {
            if (text[i] == '-') text[i] = '_';
        }
    }
    return text;
}

void in_callers_terms(bool uses_cuda, const auto& work) {
    const CudaContextKeeper keeper(uses_cuda);
    try {
        work();
    } catch (const Error& error) {
        if (error.code() == ExitCode::bad_input) throw std::invalid_argument(without_flags(error.what()));
        throw std::runtime_error(without_flags(error.what()));
    }
}

}  // namespace

class Index::Guarded {
public:
    explicit Guarded(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}
    Guarded(const Guarded&) = delete;
    Guarded& operator=(const Guarded&) = delete;

    ~Guarded() {
        // A forked child has none of the threads that the engine would wait for.
        if (getpid() != process_) {
            [[maybe_unused]] const Engine* abandoned = engine_.release();
            return;
        }
        const CudaContextKeeper keeper(engine_->uses_cuda());
        engine_.reset();
    }

    /// `progress` is called while other threads have their turns.
    void use(const auto& work, const std::function<void(double)>& progress = {}) {
        if (getpid() != process_) {
            throw std::runtime_error(
                "this index was made before the process forked, and its threads and its device stayed with "
                "the parent. Make a new index in this process.");
        }
        std::unique_lock turn(turn_, std::defer_lock);
        while (!turn.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(50))) {
            if (progress) progress(0);
        }
        try {
            in_callers_terms(engine_->uses_cuda(), [&] { work(*engine_); });
        } catch (...) {
            note_shape();
            throw;
        }
        note_shape();
    }

    // As of the last call that ended, so that asking never waits for one.
    std::atomic<int64_t> size = 0;
    std::atomic<int64_t> own_rows = 0;
    std::atomic<int64_t> columns = 0;

private:
    void note_shape() {
        size = engine_->size();
        own_rows = engine_->own_rows();
        columns = engine_->columns();
    }

    std::unique_ptr<Engine> engine_;
    std::timed_mutex turn_;
    pid_t process_ = getpid();
};

Index::Index(const std::function<std::unique_ptr<Engine>()>& open, const Rows& train) {
    in_callers_terms(true, [&] { guarded_ = std::make_unique<Guarded>(open()); });
    add(train);
}

Index::Index(const Rows& train, const IndexOptions& options)
    : Index([&] { return std::make_unique<Engine>(open_site(site_options(options, train)), options); },
            train) {}

Index::Index(Index&& other) noexcept = default;
Index& Index::operator=(Index&& other) noexcept = default;
Index::~Index() = default;

int64_t Index::size() const {
    return guarded_->size;
}

int64_t Index::columns() const {
    return guarded_->columns;
}

int64_t Index::query_count(const Queries& queries) const {
    return queries ? queries->rows : guarded_->own_rows.load();
}

void Index::add(const Rows& rows) {
    guarded_->use([&](Engine& engine) { engine.add(rows); });
}

void Index::reset(const Rows& train) {
    guarded_->use([&](Engine& engine) {
        engine.clear();
        engine.add(train);
    });
}

Neighbors Index::search(const Queries& queries, int64_t k, const SearchOptions& options) const {
    Neighbors found{.k = k};
    const auto search = [&](Engine& engine) {
        engine.search({queries, options}, k, [&] {
            found.queries = queries ? queries->rows : engine.own_rows();
            found.distances.resize(found.queries * k);
            found.neighbors.resize(found.queries * k);
            return Output{found.distances.data(), found.neighbors.data(), found.queries};
        });
    };
    guarded_->use(search, options.progress);
    return found;
}

void Index::search_into(const Output& output, const Queries& queries, int64_t k,
                        const SearchOptions& options) const {
    guarded_->use(
        [&](Engine& engine) {
            engine.search({queries, options}, k, [&] { return output; });
        },
        options.progress);
}

Ragged Index::within(const Queries& queries, double radius, const SearchOptions& options) const {
    Ragged found;
    guarded_->use(
        [&](Engine& engine) {
            found = engine.within({queries, options}, radius);
        },
        options.progress);
    return found;
}

std::vector<int64_t> Index::count(const Queries& queries, const std::vector<double>& radii,
                                  const SearchOptions& options) const {
    std::vector<int64_t> counts;
    guarded_->use(
        [&](Engine& engine) {
            counts = engine.count({queries, options}, radii);
        },
        options.progress);
    return counts;
}

std::vector<int64_t> Index::components(double radius, int64_t min_size, const SearchOptions& options) const {
    std::vector<int64_t> labels;
    guarded_->use([&](Engine& engine) { labels = engine.components(radius, min_size, options); },
                  options.progress);
    return labels;
}

}  // namespace knn

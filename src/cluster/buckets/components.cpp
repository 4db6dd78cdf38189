#include "cluster/buckets/components.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/buffer.hpp"

namespace knn {
namespace {

/// Rows that are united within one bucket.
struct Set {
    int64_t lowest_row = 0;
    int64_t size = 0;

    auto operator<=>(const Set&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the operator
};

using Bridge = std::array<Set, 2>;

/// For each row of a bucket: minus the size of its set if it is the lowest of that, and else the lowest's
/// place.
class Membership {
public:
    explicit Membership(Parcel parcel) : parcel_(std::move(parcel)) {}

    [[nodiscard]] std::span<int64_t> values() {
        return {reinterpret_cast<int64_t*>(parcel_.data()), parcel_.size() / sizeof(int64_t)};
    }
    [[nodiscard]] int64_t lowest(int64_t row) { return values()[row] < 0 ? row : values()[row]; }
    [[nodiscard]] Set set_of(int64_t row, const Crowd& rows) {
        return {rows.id(lowest(row)), -values()[lowest(row)]};
    }
    [[nodiscard]] Parcel release() { return std::move(parcel_); }

private:
    Parcel parcel_;
};

template <typename Value>
void sort_unique(std::vector<Value>& values) {
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
}

class Labelling {
public:
    Labelling(Buckets& buckets, const Task& task, const Caller& caller)
        : buckets_(buckets),
          task_(task),
          caller_(caller),
          count_(buckets.sizes().buckets_a_rank),
          memberships_(buckets.depot(), count_) {}

    void run() {
        caller_.statistics.pruned_pairs +=
            static_cast<double>(task_.range.size()) * static_cast<double>(buckets_.all_rows());
        caller_.statistics.skipped_queries += buckets_.skipped_rows();
        {
            Mail visitors(buckets_.depot(), count_);
            for (int64_t bucket = 0; bucket < count_; ++bucket) {
                buckets_.agree([&] { unite_within(bucket, visitors); });
                visitors.deliver();
                share_done_ += 0.6 / static_cast<double>(count_);
            }
            for (int64_t bucket = count_ - 1; bucket >= 0; --bucket) {
                buckets_.agree([&] { find_bridges(bucket, visitors); });
                share_done_ += 0.3 / static_cast<double>(count_);
            }
        }
        unite_across();
        hand_out();
    }

private:
    void unite(const Table& queries, std::span<int64_t> parents, Renumbering query_number) {
        Collector uniting{Aim::components, task_.collector->keys, task_.collector->threads};
        uniting.sets = {parents.data()};
        uniting.query_number = std::move(query_number);
        buckets_.answer({.queries = queries,
                         .range = {0, queries.rows()},
                         .question = task_.question,
                         .collector = &uniting},
                        caller_, share_done_);
    }

    void unite_within(int64_t bucket, Mail& visitors) {
        const Crowd& rows = buckets_.open(bucket);
        if (rows.size() == 0) return;
        Membership membership(Parcel(rows.size() * sizeof(int64_t)));
        const std::span<int64_t> values = membership.values();
        std::iota(values.begin(), values.end(), 0);
        unite(buckets_.table(), values, {});
        // A parent comes before its children.
        for (int64_t row = 0; row < rows.size(); ++row) {
            if (values[row] == row) {
                values[row] = -1;
            } else {
                values[row] = membership.lowest(values[row]);
                --values[values[row]];
            }
        }

        const int64_t bin = visitors.own_bin(bucket);
        buckets_.in_slices(rows.size(), [&](RowRange slice, int64_t bytes) {
            Sorter sorter(visitors, bytes);
            std::vector<int64_t> others;
            Atlas::Spot spot{};
            for (int64_t row = slice.begin; row < slice.end; ++row) {
                buckets_.atlas().locate(rows.row(row), rows.kind().type, spot);
                others.clear();
                buckets_.atlas().list_others(spot, bin, task_.collector->limit(), others);
                for (const int64_t other : others) {
                    if (other < bin) continue;
                    const Set set = membership.set_of(row, rows);
                    rows.post(row, sorter, other, set.lowest_row, static_cast<double>(set.size));
                }
            }
            sorter.flush();
        });
        memberships_.put(bin, membership.release());
    }

    void find_bridges(int64_t bucket, Mail& visitors) {
        const int64_t bin = visitors.own_bin(bucket);
        Crowd::Kind kind = buckets_.kind();
        kind.has_notes = true;
        const int64_t batch_rows = buckets_.sizes().batch_rows(kind.row_bytes(), 4);
        Crowd batch(kind);
        if (!batch.take(visitors, bin, batch_rows)) return;

        const Crowd& rows = buckets_.open(bucket);
        Membership membership(memberships_.take(bin));
        // The visitors come after the rows, so that no row has one as its parent.
        std::vector<int64_t> parents;
        parents.reserve(rows.size() + batch.size());
        for (int64_t row = 0; row < rows.size(); ++row) parents.push_back(membership.lowest(row));
        std::vector<Bridge> found;
        for (; batch.size() > 0; batch.take(visitors, bin, batch_rows)) {
            parents.resize(rows.size() + batch.size());
            std::iota(parents.begin() + rows.size(), parents.end(), rows.size());
            Table table("row", nullptr);
            table.append(batch.described(), {});
            unite(table, parents, [&](int64_t visitor) { return rows.size() + visitor; });
            for (int64_t i = 0; i < batch.size(); ++i) {
                const int64_t root = DisjointSets<int64_t>{parents.data()}.root(rows.size() + i);
                if (root < rows.size())
                    found.push_back({Set{batch.id(i), static_cast<int64_t>(batch.note(i))},
                                     membership.set_of(root, rows)});
            }
            sort_unique(found);
        }
        // A visitor may have touched several sets.
        for (int64_t row = 0; row < rows.size(); ++row) {
            if (membership.lowest(row) == row && parents[row] != row)
                found.push_back({membership.set_of(row, rows), membership.set_of(parents[row], rows)});
        }
        bridges_.insert(bridges_.end(), found.begin(), found.end());
        memberships_.put(bin, membership.release());
    }

    [[nodiscard]] int64_t place_of(Set set) const {
        return std::ranges::lower_bound(bridged_, set) - bridged_.begin();
    }

    void unite_across() {
        bridges_ = buckets_.group().all_gather_joined<Bridge>(bridges_);
        buckets_.agree([&] {
            for (const Bridge& bridge : bridges_)
                bridged_.insert(bridged_.end(), bridge.begin(), bridge.end());
            sort_unique(bridged_);
            std::vector<int64_t> parents(bridged_.size());
            std::iota(parents.begin(), parents.end(), 0);
            const DisjointSets<int64_t> sets{parents.data()};
            for (const auto& [one, other] : std::exchange(bridges_, {}))
                sets.unite(place_of(one), place_of(other));
            wholes_ = bridged_;
            for (int64_t i = 0; i < std::ssize(wholes_); ++i) {
                if (sets.root(i) != i) wholes_[sets.root(i)].size += bridged_[i].size;
            }
            for (int64_t i = 0; i < std::ssize(wholes_); ++i) wholes_[i] = wholes_[sets.root(i)];
        });
    }

    [[nodiscard]] int64_t label_of(Set whole) const {
        return whole.size >= task_.labeller->min_size ? whole.lowest_row : -1;
    }

    /// The first number of a stretch whose labels are handed out together.
    struct Address {
        int64_t first_number;
        int64_t bin;
    };

    /// A letter is a row's number and its label. A row that has none is alone.
    void send_labels(int64_t bucket, std::span<const Address> addresses, Mail& labels) {
        caller_.progress(share_done_);
        const Crowd& rows = buckets_.open(bucket);
        Membership membership(memberships_.take(memberships_.own_bin(bucket)));
        std::vector<int64_t> of_lowest(rows.size());
        // Both ascend.
        auto bridged = bridged_.begin();
        for (int64_t row = 0; row < rows.size(); ++row) {
            if (membership.lowest(row) != row) continue;
            const Set set = membership.set_of(row, rows);
            if (bridged != bridged_.end() && *bridged < set)
                bridged = std::lower_bound(bridged, bridged_.end(), set);
            of_lowest[row] = label_of(
                bridged != bridged_.end() && *bridged == set ? wholes_[bridged - bridged_.begin()] : set);
        }
        buckets_.in_slices(rows.size(), [&](RowRange slice, int64_t bytes) {
            Sorter sorter(labels, bytes);
            for (int64_t row = slice.begin; row < slice.end; ++row) {
                const std::array letter{rows.id(row), of_lowest[membership.lowest(row)]};
                if (letter[1] == label_of({letter[0], 1})) continue;
                const Address& to =
                    *(std::ranges::upper_bound(addresses, letter[0], {}, &Address::first_number) - 1);
                std::memcpy(sorter.letter(to.bin, sizeof letter), letter.data(), sizeof letter);
            }
            sorter.flush();
        });
    }

    void hand_out() {
        const Group& group = buckets_.group();
        std::vector<Stretch> pages = buckets_.pieces(buckets_.sizes().work_bytes / 2 / bytes_of<int64_t>);
        const int64_t turns = group.reduce(Reduction::max, std::ssize(pages));
        Mail labels(buckets_.depot(), turns);
        std::vector<Address> addresses;
        for (const Stretch& page : pages)
            addresses.push_back({page.first_number, labels.own_bin(std::ssize(addresses))});
        addresses = group.all_gather_joined<Address>(addresses);
        std::ranges::sort(addresses, {}, &Address::first_number);
        for (int64_t bucket = 0; bucket < count_; ++bucket) {
            buckets_.agree([&] { send_labels(bucket, addresses, labels); });
            labels.deliver();
        }

        pages.resize(turns);
        for (int64_t turn = 0; turn < turns; ++turn) {
            const RowRange rows = pages[turn].rows;
            const int64_t first_number = pages[turn].first_number;
            std::vector<int64_t> page;
            buckets_.agree([&] {
                caller_.progress(share_done_);
                page.resize(rows.size());
                for (int64_t i = 0; i < rows.size(); ++i) page[i] = label_of({first_number + i, 1});
                for (Parcel parcel; !(parcel = labels.take(labels.own_bin(turn))).empty();) {
                    const std::span words(reinterpret_cast<const int64_t*>(parcel.data()),
                                          parcel.size() / sizeof(int64_t));
                    for (size_t i = 0; i < words.size(); i += 2) page[words[i] - first_number] = words[i + 1];
                }
            });
            task_.labeller->use(rows, page);
        }
    }

    Buckets& buckets_;
    const Task& task_;
    const Caller& caller_;
    int64_t count_;
    double share_done_ = 0;
    /// One parcel for each bucket that has rows.
    Mail memberships_;
    std::vector<Bridge> bridges_;
    /// The sets that are in a bridge, ascending, and the component that each is part of.
    std::vector<Set> bridged_;
    std::vector<Set> wholes_;
};

}  // namespace

void label_by_buckets(Buckets& buckets, const Task& task, const Caller& caller) {
    Labelling(buckets, task, caller).run();
}

}  // namespace knn

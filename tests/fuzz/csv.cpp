// The first byte chooses the options, and the rest is the file.

#include <array>
#include <cstring>

#include "storage/input/csv/table.hpp"
#include "tests/fuzz/fuzz.hpp"

void knn::fuzz::parse(std::string_view input) {
    const unsigned choice = take_byte(input);
    constexpr std::array<std::optional<bool>, 4> answers{std::nullopt, std::nullopt, true, false};
    constexpr std::array<std::optional<LabelUse>, 4> uses{std::nullopt, LabelUse::classes, LabelUse::numbers,
                                                          LabelUse::text};
    csv::Request request{.header = answers.at(choice % 4), .use = uses.at(choice / 4 % 4)};
    if (request.use && (choice & 128U) != 0) request.use = LabelUse::ids;
    request.missing_is_nan = !request.use && (choice & 64U) != 0;
    if ((choice & 16U) != 0) request.choices = {parse_columns((choice & 32U) != 0 ? "1:3" : "b,a")};
    const csv::Bytes bytes{"a.csv", std::ssize(input), [&](int64_t offset, int64_t count, std::byte* out) {
                               require(offset >= 0 && count >= 0 && offset + count <= std::ssize(input),
                                       "a read lies within the file");
                               if (count > 0) std::memcpy(out, input.data() + offset, count);
                           }};

    const auto cells_of = [&](const csv::Table& table) {
        std::vector<std::string> cells;
        const int64_t rows = table.blocks.starts.back().row;
        const auto collect = [&](const csv::Cell& cell) {
            cells.push_back(cell.text());
            if (request.missing_is_nan && cell.is_missing()) return true;
            if (table.kind == ValueKind::text) return is_utf8(cells.back());
            return table.kind == ValueKind::real ? cell.number().has_value()
                                                 : csv::integer_of(cell).has_value();
        };
        try {
            csv::read_cells(bytes, table.blocks, {0, rows}, {0, std::ssize(table.headings)}, collect);
        } catch (const InputError&) {
            require(false, "a table that was checked can be read");
        }
        require(cells.size() == rows * table.headings.size(), "the blocks have all the rows");
        return cells;
    };
    const std::vector<std::string> whole = cells_of(csv::check_table(bytes, request, INT64_MAX));
    require(cells_of(csv::check_table(bytes, request, 1)) == whole, "small blocks hold the same cells");
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    return knn::fuzz::run(data, size);
}

// The first byte chooses the options, and the rest is the file.

#include <array>
#include <bit>

#include "io/csv/table.hpp"
#include "tests/fuzz/fuzz.hpp"

void knn::fuzz::parse(std::string_view input) {
    const unsigned choice = take_byte(input);
    constexpr std::array<std::optional<bool>, 4> answers{std::nullopt, std::nullopt, true, false};
    csv::Table table(std::string(input), {answers.at(choice % 4), answers.at(choice / 4 % 4)}, "a.csv");
    if ((choice & 16U) != 0) table.narrow(parse_columns((choice & 32U) != 0 ? "1:3" : "b,a"));
    if ((choice & 64U) != 0 && table.kind() == ValueKind::text) return;

    const csv::Blocks blocks = table.index(16);
    const auto collect = [&](std::vector<uint64_t>& values) {
        return [&blocks, &values](const csv::Record& record) {
            for (const size_t cell : blocks.cells) {
                values.push_back(std::bit_cast<uint64_t>(record.cells.at(cell).number().value().value));
            }
        };
    };
    std::vector<uint64_t> whole;
    table.for_each_row(collect(whole));
    std::vector<uint64_t> pieces;
    for (size_t i = 1; i < blocks.starts.size(); ++i) {
        const int64_t offset = blocks.starts[i - 1].offset;
        require(blocks.starts[i].offset <= std::ssize(input), "a block lies within the file");
        csv::for_each_block_row(std::string(input.substr(offset, blocks.starts[i].offset - offset)), blocks,
                                collect(pieces));
        require(pieces.size() == blocks.starts[i].row * blocks.cells.size(), "a block has its rows");
    }
    require(pieces == whole, "the blocks hold the table's values");
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    return knn::fuzz::run(data, size);
}

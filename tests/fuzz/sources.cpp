// The first byte decides which paths exist, and each line of the rest is an argument.

#include <algorithm>

#include "storage/file/natural_order.hpp"
#include "storage/shard/read_options.hpp"
#include "storage/shard/source_text.hpp"
#include "tests/fuzz/fuzz.hpp"

void knn::fuzz::parse(std::string_view input) {
    const unsigned choice = take_byte(input);
    input = input.substr(0, input.find('\0'));  // No argument holds one, and a list that does is refused.
    const Exists exists = [&](const std::string& path) {
        return !path.empty() && (choice >> (path.size() % 7) & 1U) != 0;
    };
    const std::vector<std::string> arguments = list_lines(input);
    if (choice >= 128) {
        const ColumnChoice columns = parse_columns(input);
        require(!columns.all() && parse_columns(columns.text()) == columns, "stored columns read back");
        return;
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
        const std::string& argument = arguments[i];
        const SourceText source = parse_source(argument, exists);
        require(argument.substr(source.is_list ? 1 : 0).starts_with(source.name.path),
                "the path starts the argument");
        require(!exists(argument) || source.name == ShardName{argument, ""}, "an existing file is a path");
        require(argument.starts_with(parse_stored_name(argument, exists).path), "the path starts the entry");
        const std::string& other = arguments[i / 2];
        require(natural_less(argument, other) + natural_less(other, argument) + (argument == other) == 1,
                "the order is total");
    }
    check_order(arguments, exists);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    return knn::fuzz::run(data, size);
}

// The part of table.hpp that knows the comments with which ECSV and SExtractor describe a table.

#include <sstream>

#include "storage/input/csv/table.hpp"

namespace knn::csv {

Preamble read_preamble(const Bytes& bytes, const Blocks& form, RowRange text) {
    constexpr size_t most_listed = 10000;
    Preamble preamble;
    RecordReader reader(bytes, form, text);
    for (Record line; reader.next(line) && line.text.starts_with('#');) {
        if (line.line == 1 && line.text.starts_with("# %ECSV")) preamble = {true, blanks};
        if (preamble.is_ecsv) {
            if (line.text.starts_with("# delimiter: ") && line.text.find(',') != line.text.npos)
                preamble.separator = ',';
            continue;
        }
        std::istringstream words{std::string(line.text.substr(1))};
        size_t number = 0;
        std::string name;
        std::vector<std::string>& names = preamble.names;
        const bool is_listed =
            words >> number >> name && number > names.size() && number <= most_listed &&
            (number == 1 || !names.empty()) &&
            name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == name.npos &&
            Cell{name}.is_text();
        if (!is_listed) break;
        names.resize(number - 1);
        names.push_back(name);
    }
    // One such line may be any comment.
    if (preamble.names.size() < 2) preamble.names.clear();
    if (!preamble.names.empty()) preamble.separator = blanks;
    return preamble;
}

}  // namespace knn::csv

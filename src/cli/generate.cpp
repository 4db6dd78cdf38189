#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "cli/commands.hpp"
#include "cli/ranks.hpp"
#include "cli/synthetic.hpp"
#include "cli/values.hpp"
#include "cli/write_shard.hpp"
#include "storage/file/output_path.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view generate_usage =
    R"(Writes seeded synthetic shards: FOLDER/train.0.h5 and so on, and FOLDER/query.h5.
The rows are the same whatever the number of shards, ranks and threads.

Usage: knn_mpi generate --rows N --columns N -o FOLDER [options]
)";

constexpr std::string_view generate_examples = R"(Example:
  knn_mpi generate --rows 1000000 --columns 128 --queries 1000 --shards 8 -o trial
  knn_mpi --train 'trial/train.*.h5' --query trial/query.h5 -k 10 -o result.h5
)";

struct GenerateCommand {
    std::string folder;
    int64_t rows = 0;
    int64_t queries = 0;
    int64_t shards = 1;
    Recipe recipe;
    std::optional<int> threads;
    bool overwrite = false;
};

namespace fs = std::filesystem;

struct Piece {
    NewShard shard;
    Side side = Side::train;
    int64_t first_row = 0;
};

std::vector<Piece> list_pieces(const GenerateCommand& command) {
    std::vector<Piece> pieces;
    const auto add = [&](const std::string& name, Side side, RowRange rows) {
        const NewShard shard{.path = fs::path(command.folder) / name,
                             .dataset = side == Side::train ? "train" : "test",
                             .rows = rows.size(),
                             .columns = command.recipe.columns,
                             .type = command.recipe.type,
                             .overwrite = command.overwrite};
        pieces.push_back({shard, side, rows.begin});
    };
    for (int64_t i = 0; i < command.shards; ++i) {
        add(fmt::format("train.{}.h5", i), Side::train, even_part({0, command.rows}, command.shards, i));
    }
    if (command.queries > 0) add("query.h5", Side::query, {0, command.queries});
    return pieces;
}

int64_t total_bytes(const GenerateCommand& command) {
    const int64_t row_bytes = command.recipe.columns * element_bytes(command.recipe.type);
    const int64_t most_rows = (int64_t{1} << 60) / row_bytes;
    if (command.rows > most_rows || command.queries > most_rows) {
        throw InputError("that is more than an exbibyte of data. Ask for fewer --rows or --queries.");
    }
    return (command.rows + command.queries) * row_bytes;
}

/// A shard that is left from another run would join the new ones in a glob, unnoticed.
void refuse_strays(const std::string& folder, const std::vector<Piece>& pieces) {
    std::set<std::string> ours;
    for (const Piece& piece : pieces) ours.insert(fs::path(piece.shard.path).filename());
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        const std::string name = entry.path().filename();
        const bool in_glob = name.starts_with("train.") && name.ends_with(".h5") && name != "train.h5";
        if (!in_glob || ours.contains(name)) continue;
        throw InputError(fmt::format(
            "{} exists, and would be taken for one of the new shards. Remove it, or use another folder.",
            entry.path().string()));
    }
}

void prepare_folder(const GenerateCommand& command, const std::vector<Piece>& pieces) {
    const int64_t bytes = total_bytes(command);
    std::error_code error;
    fs::create_directories(command.folder, error);
    if (error) {
        throw InputError(fmt::format("cannot make the folder {}: {}. Give another with -o.", command.folder,
                                     error.message()));
    }
    for (const Piece& piece : pieces) check_output_path(piece.shard.path, command.overwrite, {});
    refuse_strays(command.folder, pieces);
    check_free_space(pieces.front().shard.path, bytes);
}

void run(const Context& context, const GenerateCommand& command) {
    const Group& world = context.world;
    const std::vector<Piece> pieces = list_pieces(command);
    on_root(world, [&] { prepare_folder(command, pieces); });
    const int threads = choose_threads(world, command.threads);

    world.agree([&] {
        const RowRange own = even_part({0, std::ssize(pieces)}, world.size(), world.rank());
        int64_t own_rows = 0;
        int64_t rows_done = 0;
        for (int64_t i = own.begin; i < own.end; ++i) own_rows += pieces[i].shard.rows;
        ProgressLine progress(context.console, static_cast<double>(command.rows + command.queries), "rows");
        const auto advance = [&](int64_t rows) {
            rows_done += rows;
            progress.update(static_cast<double>(rows_done) / static_cast<double>(own_rows));
        };
        for (int64_t i = own.begin; i < own.end; ++i) {
            const Piece& piece = pieces[i];
            const SyntheticSource source(command.recipe, piece.side,
                                         piece.side == Side::train ? command.rows : command.queries);
            write_shard(piece.shard, source, piece.first_row, threads, advance);
        }
    });

    const std::string train = fs::path(command.folder) / "train.*.h5";
    context.console.say(fmt::format("Wrote {} x {} of {}, in {}: {}", count_of(command.rows, "row"),
                                    count_of(command.recipe.columns, "column"),
                                    element_name(command.recipe.type), count_of(command.shards, "shard"),
                                    train));
    if (command.queries > 0) {
        context.console.say(fmt::format("Wrote {}: {}", count_of(command.queries, "query", "queries"),
                                        pieces.back().shard.path));
    }
}

ElementType parse_type(const std::string& name) {
    constexpr std::array types{ElementType::float16, ElementType::float32, ElementType::float64,
                               ElementType::int8,    ElementType::uint8,   ElementType::int16,
                               ElementType::uint16};
    std::vector<std::string_view> names(types.size());
    std::ranges::transform(types, names.begin(), element_name);
    return types.at(parse_choice("--type", name, names));
}

Distribution parse_distribution(const std::string& name) {
    if (name == "clustered") return Distribution::clustered;
    if (name == "uniform") return Distribution::uniform;
    throw InputError(fmt::format("unknown --distribution '{}'. Use clustered or uniform.", name));
}

}  // namespace

Invocation parse_generate(Parser& parser) {
    GenerateCommand command;
    Recipe& recipe = command.recipe;
    parser.path("-o,--output", "FOLDER", command.folder, "made if need be");
    parser.integer("--rows", command.rows, {}, "training rows, over all shards");
    parser.integer("--columns", recipe.columns, {1, max_columns}, "values in a row");
    parser.integer("--queries", command.queries, {.least = 0}, "rows of query.h5 (default: no such file)");
    parser.integer("--shards", command.shards, {1, 1'000'000}, "files of training rows (default: 1)");
    parser.value("--type", "NAME", "float16, float32 (default), float64,\nint8, uint8, int16 or uint16",
                 [&](const std::string& name) { recipe.type = parse_type(name); });
    parser.value("--distribution", "NAME", "clustered (default) or uniform",
                 [&](const std::string& name) { recipe.distribution = parse_distribution(name); });
    parser.integer("--clusters", recipe.clusters, {}, "for clustered data (default: 100)");
    parser.integer("--seed", recipe.seed, {.least = 0}, "another seed gives other rows (default: 0)");
    add_threads(parser, command.threads);
    parser.flag("--overwrite", command.overwrite, "replace existing shards");
    parser.quiet();
    if (!parser.parse()) return answer(parser.help(generate_usage, generate_examples));
    parser.require("--rows", "the number of training rows");
    parser.require("--columns", "the number of values in a row");
    parser.require("-o", "the folder for the shards");
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli

#include "cli/commands.hpp"

namespace knn::cli {

void run(const Context& context, const ExportCommand& /*command*/) {
    on_root(context.world, [] { throw Error("This build has no export command."); });
}

}  // namespace knn::cli

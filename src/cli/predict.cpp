#include "cli/commands.hpp"

namespace knn::cli {

void run(const Context& context, const PredictCommand& /*command*/) {
    on_root(context.world, [] { throw Error("This build has no predict command."); });
}

}  // namespace knn::cli

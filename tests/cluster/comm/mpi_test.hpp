#pragma once

// For tests that every rank runs. They use EXPECT and never ASSERT: a rank that left a test early would leave
// the others waiting.

#include <functional>
#include <string>

#include "cluster/comm/group.hpp"

namespace knn::test {

const Group& world();

/// Collective. Expects `work` to throw the same AgreedError on every rank, with this code. Returns its
/// message.
std::string agreed_failure(ExitCode code, const std::function<void()>& work);

}  // namespace knn::test

#pragma once

#include <stdexcept>
#include <string>

namespace knn {

enum class ExitCode { done = 0, failure = 1, bad_input = 2, stopped = 75 };

/// A failure that is shown to the user as it stands: the message names the cause, then the remedy.
class Error : public std::runtime_error {
public:
    explicit Error(const std::string& message, ExitCode code = ExitCode::failure)
        : std::runtime_error(message), code_(code) {}

    [[nodiscard]] ExitCode code() const { return code_; }

private:
    ExitCode code_;
};

/// Bad usage or bad data.
class InputError : public Error {
public:
    explicit InputError(const std::string& message) : Error(message, ExitCode::bad_input) {}
};

}  // namespace knn

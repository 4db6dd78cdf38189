// Preloaded into the program, it makes a file system misbehave at an exact moment.
//
// KNN_TEST_FAULT is "CALL SUFFIX SKIP ACTION NUMBER". It applies to calls of that function on files whose
// names end so, once SKIP such calls have passed:
//
//     fail     this call and all later ones fail, with NUMBER as errno
//     signal   after this call, the process receives signal NUMBER
//     pause    after this call, the thread waits for as long as the file "paused" exists
//     await    after this call, it makes that file, and waits until signal NUMBER is pending
//
// KNN_TEST_CONTROL is a folder for that file, for each rank's process id, and for a trace of the calls.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const char* otherwise = "") {
    const char* value = std::getenv(name);
    return value != nullptr ? value : otherwise;
}

struct Fault {
    Fault() {
        std::istringstream(variable("KNN_TEST_FAULT")) >> call >> suffix >> skip >> action >> number;
        // A rank's children load this too: PoCL runs a linker.
        const fs::path pid = control / ("pid." + variable("PMIX_RANK", variable("PMI_RANK", "0").c_str()));
        if (!fs::exists(pid)) std::ofstream(pid) << getpid();
    }

    fs::path control = variable("KNN_TEST_CONTROL");
    std::string call;
    std::string suffix;
    int skip = 0;
    std::string action;
    int number = 0;
    std::atomic<int> seen = 0;
};

// Never destroyed, since libraries touch files while the process exits.
Fault* const fault = new Fault;  // NOLINT(*-avoid-non-const-global-variables,cert-err58-cpp)

std::string name_of(int descriptor) {
    std::error_code ignored;
    return fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored).filename();
}

bool holds_back() {
    if (fault->action == "pause") return fs::exists(fault->control / "paused");
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, fault->number) == 0;
}

template <typename Result, typename... Arguments>
Result intercept(const std::string& call, const std::string& name, Arguments... arguments) {
    const auto real = reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, call.c_str()));
    if (fault == nullptr) return real(arguments...);
    const bool matches = call == fault->call && name.ends_with(fault->suffix);
    const int turn = matches ? fault->seen++ - fault->skip : -1;
    if (turn >= 0 && fault->action == "fail") {
        errno = fault->number;
        return -1;
    }
    const Result result = real(arguments...);
    const int cause = errno;
    std::ofstream(fault->control / "trace", std::ios::app) << call + ' ' + name + '\n';
    if (turn == 0 && fault->action == "signal") kill(getpid(), fault->number);
    // Only the first rank to get there is held back.
    if (turn == 0 && (fault->action == "pause" || fault->action == "await") &&
        fs::create_directory(fault->control / "held")) {
        std::ofstream(fault->control / "paused").close();
        while (holds_back()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    errno = cause;
    return result;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int fcntl(int descriptor, int command, ...) {
    std::va_list rest;
    va_start(rest, command);
    void* const argument = va_arg(rest, void*);
    va_end(rest);
    if (command != F_OFD_SETLK) return static_cast<int>(syscall(SYS_fcntl, descriptor, command, argument));
    return intercept<int>("fcntl", name_of(descriptor), descriptor, command, argument);
}

int fallocate(int descriptor, int mode, off_t offset, off_t bytes) {
    return intercept<int>("fallocate", name_of(descriptor), descriptor, mode, offset, bytes);
}

ssize_t pwrite(int descriptor, const void* data, size_t bytes, off_t offset) {
    return intercept<ssize_t>("pwrite", name_of(descriptor), descriptor, data, bytes, offset);
}

int fsync(int descriptor) {
    return intercept<int>("fsync", name_of(descriptor), descriptor);
}

int rename(const char* from, const char* to) noexcept {
    return intercept<int>("rename", fs::path(to).filename(), from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) noexcept {
    return intercept<int>("renameat2", fs::path(to).filename(), from_folder, from, to_folder, to, flags);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

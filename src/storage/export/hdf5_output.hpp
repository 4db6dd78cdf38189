#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/export/destination.hpp"

namespace knn {

/// How values are stored. Booleans are numpy's, and text is UTF-8 of variable length.
enum class ArrayType { boolean, int32, int64, uint64, float32, float64, text };

/// Writes an HDF5 file of contiguous arrays, which appears at commit(). Objects are named by their path in
/// the file, and "/" is the root.
class Hdf5Output {
public:
    /// `bytes` is about what the file will take.
    Hdf5Output(const Destination& destination, double bytes);
    Hdf5Output(const Hdf5Output&) = delete;
    Hdf5Output& operator=(const Hdf5Output&) = delete;
    ~Hdf5Output();

    void add_group(const std::string& name);
    /// An empty shape makes a scalar.
    void add_array(const std::string& name, ArrayType type, const std::vector<int64_t>& shape);

    /// Each adds whole rows to an array. Numbers are converted to its type, which must hold them.
    void append(const std::string& name, std::span<const int64_t> values);
    void append(const std::string& name, std::span<const uint64_t> values);
    void append(const std::string& name, std::span<const float> values);
    void append(const std::string& name, std::span<const double> values);
    void append(const std::string& name, std::span<const std::string> values);
    /// For booleans, as 0 and 1.
    void append(const std::string& name, std::span<const uint8_t> values);

    void set_attribute(const std::string& object, const char* name, const std::string& value);
    void set_attribute(const std::string& object, const char* name, int64_t value);
    void set_attribute(const std::string& object, const char* name, const std::vector<int64_t>& values);

    /// Every array must be full.
    void commit();

private:
    struct State;

    std::unique_ptr<State> state_;
};

}  // namespace knn

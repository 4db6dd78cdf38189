#pragma once

// How netCDF-4 lays its variables and dimensions out in HDF5. The lock must be held.

#include <string>

#include "storage/hdf5/library.hpp"

namespace knn::hdf5 {

/// Starts the name of the dataset that holds a variable whose own name is taken by a dimension.
inline constexpr std::string_view renamed_variable_prefix = "_nc4_non_coord_";

bool is_netcdf(hid_t dataset, const Checker& check);

/// Whether the dataset only stands for a dimension, and holds no values.
bool is_bare_dimension(hid_t dataset, const Checker& check);

/// The name that netCDF shows for a dataset of a group.
std::string variable_name(const std::string& leaf);

/// The extent that netCDF shows. An unlimited dimension is as long as the longest variable that has it, and
/// the others are padded with missing values.
Box shown_extent(hid_t dataset, const Checker& check);

}  // namespace knn::hdf5

// What the targets for the two file formats share.
#pragma once

#include "target.hpp"

namespace tensoryard::fuzz {

/// A value of each kind.
Metadata sample_metadata();

/// The bytes of a file with one small tensor of each of these dtypes.
std::string sample_file(const std::filesystem::path& path, const std::vector<Dtype>& dtypes,
                        const Metadata& metadata = {});

/// If the file opens, all of it must be readable, and converting it must keep every value.
void try_file(const std::filesystem::path& path, std::string_view content);

}  // namespace tensoryard::fuzz

// What the library does with a model's file, beyond trainer/inference_model.h.
#pragma once

#include "flotilla/pserver/snapshot/mapped_values.h"
#include "flotilla/trainer/inference_model.h"

namespace flotilla {

// Returns the manifest that `save_inference_model` would write.
proto::ModelRecord::Manifest model_manifest(const std::vector<Variable>& feeds,
                                            const std::vector<Variable>& targets,
                                            const std::map<std::string, std::string>& metadata);

// Saves a model that has been loaded, with these encodings for its tables.
void save_encoded_model(const std::filesystem::path& folder, const InferenceModel& model,
                        const std::map<std::string, RowEncoding>& encodings);

// A model whose tables stay in its files, so that it can only be run.
struct MappedModel {
  // Opens the model in this very folder. A published version may build on `earlier`, as
  // MappedValues says. A model of Paddle's is loaded, and has no `values`.
  static MappedModel open(const std::filesystem::path& folder, MappedFile::Residence residence,
                          const MappedValues* earlier = nullptr);

  // Opens a version, whose manifest need not be in its folder yet.
  static MappedModel of_version(const std::filesystem::path& folder,
                                const proto::ModelRecord::Manifest& manifest,
                                MappedFile::Residence residence, const MappedValues* earlier);

  InferenceModel network;
  std::shared_ptr<const MappedValues> values = {};

  // A published version's number, or else the checksum of the model's file in hexadecimal.
  std::string version = {};
};

}  // namespace flotilla

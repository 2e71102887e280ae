#pragma once

#include "flotilla/trainer/inference_model.h"
#include "flotilla/trainer/paddle/saved_files.h"

namespace flotilla::paddle {

// Embeddings become tables. One error names all that is not supported.
InferenceModel import_model(const SavedFiles& files);

}  // namespace flotilla::paddle

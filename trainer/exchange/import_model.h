#pragma once

#include "flotilla/trainer/exchange/saved_files.h"
#include "flotilla/trainer/inference_model.h"

namespace flotilla::paddle {

// Embeddings become tables. One error names all that is not supported.
InferenceModel import_model(const SavedFiles& files);

}  // namespace flotilla::paddle
